backend: Abacus
cpp_namespace: abacus
class_name: Kernels
device_guard: true
supported:
  - _softmax
  - add.Tensor
  - addmm
  - bmm
  - convolution
  - max_pool2d
  - mm
  - mul.Tensor
  - native_batch_norm
  - native_layer_norm
  - relu
symint:
  - convolution
autograd:
  - gelu
