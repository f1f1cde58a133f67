# What `cmake --install` puts where. An installed tree works from any prefix, and may be moved.
include(GNUInstallDirs)

# berth looks for its modules beside its own executable, so they share a private folder and the
# command on the PATH is a link into it.
set(private_dir lib/berth)
foreach(target berth berth_cuda berth_cudnn berth_mpi berth_nccl)
  if(TARGET ${target})
    # A library that the loader would not find by itself, such as a CUDA toolkit's, is still found
    # where the build found it.
    set_target_properties(${target} PROPERTIES
      INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
    install(TARGETS ${target} DESTINATION ${private_dir})
  endif()
endforeach()
# For scripts/package: as many of these as the toolkit allows.
add_custom_target(cuda_modules)
foreach(target berth_cuda berth_cudnn berth_nccl)
  if(TARGET ${target})
    add_dependencies(cuda_modules ${target})
  endif()
endforeach()
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/installed)
file(CREATE_LINK ../${private_dir}/berth ${PROJECT_BINARY_DIR}/installed/berth SYMBOLIC)
install(FILES ${PROJECT_BINARY_DIR}/installed/berth DESTINATION bin)

install(FILES cli/completion/berth.bash
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME berth)
install(FILES cli/completion/berth.fish
  DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
# Debian's zsh looks in the first under /usr/local, and in the second under /usr.
foreach(folder site-functions vendor-completions)
  install(FILES cli/completion/_berth DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/${folder})
endforeach()

# Not among the docs, which slim container images throw away.
install(DIRECTORY examples DESTINATION ${CMAKE_INSTALL_DATADIR}/berth
  PATTERN out EXCLUDE PATTERN data EXCLUDE)
install(DIRECTORY docs TYPE DOC)
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
install(FILES cmake/copyright TYPE DOC)
# These are compiled into the command, so their notices travel with it.
foreach(package libcli11 libsqlitecpp nlohmann-json3)
  install(FILES /usr/share/doc/${package}-dev/copyright TYPE DOC RENAME copyright.${package} OPTIONAL)
endforeach()
