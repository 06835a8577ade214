# The front door. CMake does the work, in $(BUILD).
BUILD ?= build

.PHONY: all clean

all:
	@test -f $(BUILD)/build.ninja || cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING
	@cmake --build $(BUILD)

clean:
	rm -rf $(BUILD)
