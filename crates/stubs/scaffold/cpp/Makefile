CXXFLAGS ?= -O2 -Wall

lib@device@.so: $(wildcard *.cpp *.h)
	$(CXX) -std=c++17 $(CXXFLAGS) -shared -fPIC -fvisibility=hidden $(filter %.cpp,$^) $(LDFLAGS) -o $@
