# The two ways to use heddle from C:
#
#   cmake -S examples/hello -B hello -G Ninja -DCMAKE_PREFIX_PATH=PREFIX && cmake --build hello
cmake_minimum_required(VERSION 3.20)
project(hello LANGUAGES C)
find_package(heddle 0.1 REQUIRED)

add_executable(jit jit.c)
target_link_libraries(jit PRIVATE heddle::heddle)

heddle_add_library(softmax ../softmax.hed ARCH sm_75)
add_executable(ahead ahead.c)
target_link_libraries(ahead PRIVATE softmax)
