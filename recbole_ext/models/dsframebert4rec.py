"""DS-Frame on BERT4Rec."""

from recbole_ext.models.dsframe import DSFrame
from recbole_ext.models.fastbert4rec import FastBERT4Rec


class DSFrameBERT4Rec(DSFrame, FastBERT4Rec):
    pass
