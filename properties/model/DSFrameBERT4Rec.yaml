# DS-Frame on BERT4Rec: the backbone of the first file, with the slow system and selector of the second.
extends: [FastBERT4Rec, DSFrameSASRec]
control: FastBERT4Rec
