# No CUDA: for laptops, and for the ops' tests.
torch: "2.5.1"
gcc: "13"
python: "3.11"
glibc: "2.17"
recipes: [ccimport, pccm, cumm, spconv, pcdet-ops, pcdet-attach, sharedarray, torch-scatter]
packages:
  - pytorch ==2.5.1 cpu_mkl*
  - torchvision
  - kornia
  # For the ops' tests.
  - hypothesis
  - pytest
  - shapely
