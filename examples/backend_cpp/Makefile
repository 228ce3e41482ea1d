RUSHLIGHT ?= rushlight
CXXFLAGS ?= -O3 -Wall -Wextra

libabacus.so: manifest.yaml $(wildcard *.cpp *.h)
	$(RUSHLIGHT) gen-backend -s manifest.yaml -o generated --impl-path kernels.cpp
	$(CXX) -std=c++17 $(CXXFLAGS) -shared -fPIC -fvisibility=hidden -Igenerated *.cpp generated/*.cpp -o $@
