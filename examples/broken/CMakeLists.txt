# Broken on purpose, as a project written for CUDA 12 is under CUDA 13. docs/walkthrough.md repairs it.
cmake_minimum_required(VERSION 3.22)
project(example CXX CUDA)
set(CMAKE_CUDA_ARCHITECTURES 70-real)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
add_executable(example main.cu)
