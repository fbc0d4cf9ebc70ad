# The diversity dial, for docs/results.md.
title: The diversity dial
datasets: [amazon-beauty]
seeds: [1, 2, 3]
columns: [NDCG@10, CategoryEntropy@10, CategoryCoverage@10]
entries:
  - FastSASRec
  - {label: diversity 0.1, evaluate: FastSASRec, settings: {diversity: 0.1}}
  - {label: diversity 0.3, evaluate: FastSASRec, settings: {diversity: 0.3}}
  - {label: diversity 0.6, evaluate: FastSASRec, settings: {diversity: 0.6}}
  - DSFramePlus
  - {label: "DSFramePlus, diversity 0.6", evaluate: DSFramePlus, settings: {diversity: 0.6}}
