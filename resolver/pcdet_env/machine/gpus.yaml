# Compute capability by name. Used only where the driver cannot be asked: `--gpu`, pasted output, old nvidia-smi.
# Source: NVIDIA's "CUDA GPUs" and "CUDA legacy GPUs" lists, and public device logs for the export and OEM models.
# Leave out the vendor, form factor and memory size, and suffixes such as Ti and Super: matching ignores them.
x86_64:
  "2.0": [M2050, M2070, M2090, C2050, C2070, C2075, GTX 480]
  "3.0": [K10, K520, GTX 650, GTX 660, GTX 670, GTX 680, GTX 690, GTX 760, GTX 770,
          Quadro K420, Quadro K600, Quadro K2000, Quadro K4000, Quadro K4200, Quadro K5000]
  "3.5": [K20, K20c, K20m, K20X, K20Xm, K40, K40c, K40m, K40t, GT 710, GTX 780, GTX TITAN, GTX TITAN Black,
          GTX TITAN Z, Quadro K5200, Quadro K6000]
  "3.7": [K80]
  "5.0": [M10, GTX 745, GTX 750, GTX 850M, GTX 950M, GTX 960M, 840M, 930M, 930MX, 940M, 940MX, MX110, MX130,
          Quadro K620, Quadro K1200, Quadro K2200, Quadro M1000M, Quadro M1200, Quadro M2000M]
  "5.2": [M4, M6, M40, M60, GTX 950, GTX 960, GTX 965M, GTX 970, GTX 970M, GTX 980, GTX 980M, GTX TITAN X,
          Quadro M2000, Quadro M2200, Quadro M4000, Quadro M5000, Quadro M6000]
  "6.0": [P100, Quadro GP100]
  "6.1": [P4, P6, P40, GT 1030, GTX 1050, GTX 1060, GTX 1070, GTX 1080, TITAN Xp, TITAN X Pascal,
          MX150, MX230, MX250, MX330, MX350, Quadro P400, Quadro P520, Quadro P600, Quadro P620, Quadro P1000,
          Quadro P2000, Quadro P2200, Quadro P3000, Quadro P3200, Quadro P4000, Quadro P4200, Quadro P5000,
          Quadro P5200, Quadro P6000, P102, P104, P106]
  "7.0": [V100, V100S, TITAN V, Quadro GV100, PG500, PG503]
  "7.5": [T4, GTX 1630, GTX 1650, GTX 1660, RTX 2060, RTX 2070, RTX 2080, TITAN RTX, MX450, MX550,
          Quadro RTX 3000, Quadro RTX 4000, Quadro RTX 5000, Quadro RTX 6000, Quadro RTX 8000,
          Quadro T400, Quadro T500, Quadro T550, Quadro T600, Quadro T1000, Quadro T1200, Quadro T2000,
          T10, RTX T10, CMP 30HX, CMP 40HX, CMP 50HX]
  "8.0": [A30, A30X, A100, A100D, A100X, A800, A100 PG506, A100 PG509, CMP 170HX]
  "8.6": [A2, A10, A10G, A16, A40, MX570, RTX 2050, RTX 3050, RTX 3060, RTX 3070, RTX 3080, RTX 3090,
          RTX A400, RTX A500, RTX A1000, RTX A2000, RTX A3000, RTX A4000, RTX A4500, RTX A5000, RTX A5500,
          RTX A6000, A10M, CMP 70HX, CMP 90HX]
  "8.9": [L2, L4, L20, L40, L40S, RTX 4050, RTX 4060, RTX 4070, RTX 4080, RTX 4090, RTX 500 Ada, RTX 1000 Ada,
          RTX 2000 Ada, RTX 3000 Ada, RTX 3500 Ada, RTX 4000 Ada, RTX 4500 Ada, RTX 5000 Ada, RTX 5880 Ada,
          RTX 6000 Ada, L40G]
  "9.0": [H20, H100, H200, H800]
  "10.0": [B100, B200]
  "10.3": [B300]
  "12.0": [RTX 5050, RTX 5060, RTX 5070, RTX 5080, RTX 5090, RTX PRO 500 Blackwell, RTX PRO 1000 Blackwell,
           RTX PRO 2000 Blackwell, RTX PRO 3000 Blackwell, RTX PRO 4000 Blackwell, RTX PRO 4500 Blackwell,
           RTX PRO 5000 Blackwell, RTX PRO 6000 Blackwell, RTX PRO 6000D Blackwell]
# Sold only beside an Arm processor.
aarch64:
  "5.3": [Jetson Nano, Jetson TX1]
  "6.2": [Jetson TX2]
  "7.2": [Jetson AGX Xavier, Jetson Xavier NX]
  "7.5": [T4G]
  "8.7": [Jetson AGX Orin, Jetson Orin NX, Jetson Orin Nano]
  "9.0": [GH200]
  "10.0": [GB200]
  "10.3": [GB300]
  "11.0": [Jetson AGX Thor]
  "12.1": [GB10, DGX Spark]
