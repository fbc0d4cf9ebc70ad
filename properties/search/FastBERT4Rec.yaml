extends: FastSASRec
mask_ratio: [0.1, 0.2, 0.4, 0.6]
