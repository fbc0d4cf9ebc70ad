extends: [FastBERT4Rec, DSFrameSASRec]
