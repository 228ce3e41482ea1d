backend: Loom
cpp_namespace: loom
class_name: Kernels
use_out_as_primary: true
device_guard: true
supported:
  - addmm.out
  - bmm.out
  - mm.out
autograd:
  - silu
