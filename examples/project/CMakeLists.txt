# No build type, compiler or architecture is set here: `gpudoctor run` supplies them.
cmake_minimum_required(VERSION 3.22)
project(example CXX CUDA)
message(STATUS "Example build type: ${CMAKE_BUILD_TYPE}")
add_executable(example main.cpp scale.cu)
