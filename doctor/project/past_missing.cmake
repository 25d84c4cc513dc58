# Included after project(), to go on configuring as if each missing package were there. Nothing is built from that.
include_guard(GLOBAL)
# A second override of a command would call itself.
if(COMMAND _find_package OR COMMAND _message)
  return()
endif()

function(message)
  if(ARGC GREATER 1 AND ARGV0 MATCHES "^(FATAL|SEND)_ERROR$")
    _message("CMake Error at ${CMAKE_CURRENT_LIST_FILE} (message):\n  ${ARGV1}")
  endif()
endfunction()

macro(find_package)
  # Components may follow REQUIRED with no keyword of their own.
  string(REGEX REPLACE ";REQUIRED(;|$)" ";COMPONENTS\\1" gpudoctor_arguments "${ARGV}")
  _find_package(${gpudoctor_arguments})
  string(TOUPPER "${ARGV0}_FOUND" gpudoctor_found)
  if("${ARGV}" MATCHES ";REQUIRED(;|$)" AND NOT ${ARGV0}_FOUND AND NOT ${gpudoctor_found})
    _message("gpudoctor goes on without ${ARGV0}")
    set(${ARGV0}_FOUND TRUE)
    set(${gpudoctor_found} TRUE)
  endif()
endmacro()
