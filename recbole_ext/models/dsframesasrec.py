"""DS-Frame on SASRec."""

from recbole_ext.models.dsframe import DSFrame
from recbole_ext.models.fastsasrec import FastSASRec


class DSFrameSASRec(DSFrame, FastSASRec):
    pass
