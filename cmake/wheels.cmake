# berth_unpack_wheel(<variable> <name>==<version> <sha256>)
#
# For a library that the distribution lacks: fetches its makers' wheel for CPython 3.12 on x86-64,
# with pip and so from whatever index pip is set to use, and unpacks it in the build folder. Nothing
# of it is run. <variable> gets the folder, or nothing if the wheel could not be had with that hash.
function(berth_unpack_wheel variable requirement sha256)
  string(REPLACE "==" "-" name ${requirement})
  set(folder ${PROJECT_BINARY_DIR}/wheels/${name})
  set(${variable} "" PARENT_SCOPE)
  if(NOT EXISTS ${folder}/${sha256})
    file(REMOVE_RECURSE ${folder})
    file(WRITE ${folder}/requirements.txt "${requirement} --hash=sha256:${sha256}\n")
    set(python python3)
    if(DEFINED ENV{BERTH_PYTHON})  # pip itself is building us, and hides any other Python's pip.
      set(python $ENV{BERTH_PYTHON})
    endif()
    execute_process(
      COMMAND ${python} -m pip download --quiet --retries 1 --timeout 20 --no-deps --only-binary :all:
              --python-version 3.12 --platform manylinux_2_28_x86_64
              --require-hashes --requirement requirements.txt
      WORKING_DIRECTORY ${folder} RESULT_VARIABLE failed ERROR_VARIABLE complaint)
    if(failed)
      message(WARNING "Could not fetch ${requirement} (${failed}):\n${complaint}")
      return()
    endif()
    file(GLOB wheel ${folder}/*.whl)
    file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${folder})
    file(TOUCH ${folder}/${sha256})
  endif()
  set(${variable} ${folder} PARENT_SCOPE)
endfunction()
