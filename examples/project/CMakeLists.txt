cmake_minimum_required(VERSION 3.22)
project(example CXX CUDA)
# gpudoctor chooses a type only to force Debug.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
message(STATUS "Example build type: ${CMAKE_BUILD_TYPE}")
add_executable(example main.cpp scale.cu)
