# Runs at every build, so that a result file names the commit that was really measured.
# Left to itself, git would describe a repository around an unpacked archive, or that of a hook.
unset(ENV{GIT_INDEX_FILE})
execute_process(COMMAND git --git-dir=.git --work-tree=. describe --always --dirty
  WORKING_DIRECTORY ${CMAKE_CURRENT_LIST_DIR}/..
  OUTPUT_VARIABLE COMMIT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT COMMIT)
  set(COMMIT unknown)
endif()
configure_file(${SOURCE}/version.hpp.in ${OUTPUT} @ONLY)
