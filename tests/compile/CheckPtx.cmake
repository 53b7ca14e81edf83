# Checks the file PTX, which was compiled for the architecture ARCH.
file(READ ${PTX} ptx)

function(require pattern)
  if(NOT ptx MATCHES "${pattern}")
    message(SEND_ERROR "sm_${ARCH} lacks ${pattern}")
  endif()
endfunction()

function(forbid pattern)
  if(ptx MATCHES "${pattern}")
    message(SEND_ERROR "sm_${ARCH} has ${CMAKE_MATCH_0}")
  endif()
endfunction()

require("\\.target sm_${ARCH}")
require("ld\\.relaxed\\.sys\\.global\\.b128")
require("st\\.relaxed\\.sys\\.global\\.b128")
# A vector is several accesses, a non-coherent load may be stale for the whole lease, and PCIe does
# not make a read-modify-write atomic.
forbid("(ld|st)\\.[a-z.]*sys[a-z.]*\\.v[248]")
forbid("ld\\.global\\.nc")
forbid("(atom|red)\\.[a-z.]*sys")

if(ARCH LESS 90)
  require("fence\\.acq_rel\\.sys")
  forbid("fence\\.(acquire|release)|griddepcontrol")
else()
  require("fence\\.acquire\\.sys")
  require("fence\\.release\\.sys")
  require("griddepcontrol\\.launch_dependents")
  forbid("fence\\.(acq_rel|sc)\\.sys|membar\\.sys")
endif()
