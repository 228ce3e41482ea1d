backend: Faulty
cpp_namespace: faulty
device_guard: true
supported:
  - relu
  - tanh.out
  - sigmoid_
  - t
autograd:
  - silu
