# gpudoctor_check([FIX]), after project(). `gpudoctor manual cmake` describes it.
#
# This file only tells gpudoctor what CMake chose, and runs the script that it gets back.

if(CMAKE_VERSION VERSION_LESS 3.18)
  set(gpudoctor_FOUND FALSE)
  set(gpudoctor_NOT_FOUND_MESSAGE "gpudoctor needs CMake 3.18 or later, and this is ${CMAKE_VERSION}.")
  return()
endif()
cmake_policy(PUSH)
cmake_policy(VERSION 3.18)

# The program beside this package comes first, since a build may configure again under another PATH.
if(NOT EXISTS "${GPUDOCTOR_EXECUTABLE}")
  unset(GPUDOCTOR_EXECUTABLE CACHE)
endif()
get_filename_component(_gpudoctor_bin "${CMAKE_CURRENT_LIST_DIR}/../../../bin" ABSOLUTE)
find_program(GPUDOCTOR_EXECUTABLE gpudoctor HINTS "${_gpudoctor_bin}" NO_CMAKE_FIND_ROOT_PATH)
if(NOT GPUDOCTOR_EXECUTABLE)
  set(gpudoctor_FOUND FALSE)
  set(gpudoctor_NOT_FOUND_MESSAGE "The program gpudoctor is neither in ${_gpudoctor_bin} nor on PATH.")
endif()
set(GPUDOCTOR_OPTIONS "" CACHE STRING "Options for gpudoctor_check(), such as --assume gpu=8.6")

# Writes each variable into a file of its own, so that no value needs quoting. Gives a digest of them all.
function(_gpudoctor_describe folder digest)
  set(names
      CMAKE_BUILD_TYPE BUILD_TYPE_HELP IS_MULTI_CONFIG CMAKE_CONFIGURATION_TYPES CMAKE_DEFAULT_BUILD_TYPE
      CMAKE_BINARY_DIR CMAKE_SYSROOT CMAKE_CUDA_HOST_COMPILER CMAKE_CUDA_ARCHITECTURES CMAKE_CUDA_STANDARD
      CMAKE_CUDA_STANDARD_REQUIRED CMAKE_CUDA_COMPILE_FEATURES CUDA_NVCC_EXECUTABLE CUDA_HOST_COMPILER CUDA_NVCC_FLAGS)
  get_property(BUILD_TYPE_HELP CACHE CMAKE_BUILD_TYPE PROPERTY HELPSTRING)
  get_property(IS_MULTI_CONFIG GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
  if(IS_MULTI_CONFIG)
    set(type RELEASE)
  endif()
  foreach(language C CXX CUDA)
    set(${language}_FLAGS "${CMAKE_${language}_COMPILER_ARG1} ${CMAKE_${language}_FLAGS}")
    string(APPEND ${language}_FLAGS " ${CMAKE_${language}_FLAGS_${type}}")
    list(APPEND names ${language}_FLAGS CMAKE_${language}_COMPILER CMAKE_${language}_COMPILER_ID
         CMAKE_${language}_COMPILER_VERSION)
  endforeach()
  set(all "")
  foreach(name IN LISTS names)
    file(WRITE "${folder}/variables/${name}" "${${name}}")
    string(APPEND all "${${name}}\n")
  endforeach()
  string(SHA1 all "${all}")
  set(${digest} "${all}" PARENT_SCOPE)
endfunction()

function(_gpudoctor_ask folder)
  separate_arguments(options UNIX_COMMAND "${GPUDOCTOR_OPTIONS}")
  file(REMOVE "${folder}/answer.cmake")
  execute_process(
    COMMAND "${GPUDOCTOR_EXECUTABLE}" cmake_check "--folder=${folder}" ${ARGN} ${options} "${CMAKE_CURRENT_SOURCE_DIR}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}"
    RESULT_VARIABLE result)
  if(NOT result STREQUAL "0" OR NOT EXISTS "${folder}/answer.cmake")
    message(FATAL_ERROR "gpudoctor could not check the toolchain (${GPUDOCTOR_EXECUTABLE}: ${result}); see above.")
  endif()
endfunction()

# The second look repeats nothing that the first one said.
function(_gpudoctor_say mode text)
  string(SHA1 key "${text}")
  get_property(was_said GLOBAL PROPERTY _gpudoctor_said_${key})
  if(NOT was_said)
    set_property(GLOBAL PROPERTY _gpudoctor_said_${key} TRUE)
    message(${mode} "${text}")
  endif()
endfunction()

# A macro, so that the answer can set the caller's variables.
macro(_gpudoctor_look)
  set(_gpudoctor_folder "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/gpudoctor")
  _gpudoctor_describe("${_gpudoctor_folder}" _gpudoctor_now)
  if(NOT _gpudoctor_now STREQUAL "${_gpudoctor_checked}")
    _gpudoctor_ask("${_gpudoctor_folder}" ${ARGN})
    include("${_gpudoctor_folder}/answer.cmake")
    _gpudoctor_describe("${_gpudoctor_folder}" _gpudoctor_checked)
  endif()
endmacro()

macro(gpudoctor_check)
  if(NOT "${ARGN}" MATCHES "^(FIX)?$")
    message(FATAL_ERROR "gpudoctor_check() takes only FIX, not: ${ARGN}. Other options go in GPUDOCTOR_OPTIONS.")
  endif()
  if(NOT DEFINED PROJECT_NAME)
    message(FATAL_ERROR "gpudoctor_check() must come after project().")
  endif()
  string(REPLACE FIX --fix _gpudoctor_fix "${ARGN}")
  unset(_gpudoctor_checked)
  _gpudoctor_look(${_gpudoctor_fix})
  # Projects often set their architectures and flags further down, so there is a second look at the end.
  if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.19)
    cmake_language(EVAL CODE "cmake_language(DEFER CALL _gpudoctor_look ${_gpudoctor_fix})")
  endif()
endmacro()

cmake_policy(POP)
