# Builds stand-ins for the driver, cuBLASLt and NVRTC against NVIDIA's own headers:
#
#   make OUT=FOLDER INCLUDES="FOLDER…"
#
# With OUT/driver on the library path, kernels are compiled by the real NVRTC and cannot run. With
# OUT/compiler there too, they are compiled for the host and run.

FLAGS = -std=c++17 -O3 -Wall -Werror -U_FORTIFY_SOURCE -fcf-protection=none -fPIC -shared \
	$(addprefix -isystem ,$(INCLUDES))
DRIVER = $(OUT)/driver/libcuda.so.1

all: $(DRIVER) $(OUT)/driver/libcublasLt.so.13 $(OUT)/compiler/libnvrtc.so.13

$(DRIVER): driver.cpp threads.cpp device.h
	mkdir -p $(@D)
	$(CXX) $(FLAGS) -Wl,-soname,$(@F) driver.cpp threads.cpp -ldl -o $@

$(OUT)/driver/libcublasLt.so.13: cublaslt.cpp hardware.cuh device.h $(DRIVER)
	$(CXX) $(FLAGS) -march=native -Wl,-soname,$(@F) cublaslt.cpp $(DRIVER) -o $@

$(OUT)/compiler/libnvrtc.so.13: nvrtc.cpp hardware.cuh device.h $(DRIVER)
	mkdir -p $(@D)
	$(CXX) $(FLAGS) -Wl,-soname,$(@F) -DHERE='"$(CURDIR)"' -DDRIVER='"$(DRIVER)"' nvrtc.cpp -o $@
