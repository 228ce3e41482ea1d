backend: Faulty
cpp_namespace: faulty
device_guard: true
supported:
  - new_empty
  - relu
  - tanh.out
  - sigmoid_
  - t
autograd:
  - silu
