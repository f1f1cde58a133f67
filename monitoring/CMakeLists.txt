# prometheus-cpp's own HTTP server cannot answer probes, so its core is used with CivetWeb, on which
# that server is built.
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-core)
find_library(CIVETWEB civetweb REQUIRED)
find_library(CIVETWEB_CPP civetweb-cpp REQUIRED)

berth_library(berth_monitoring
  SOURCES endpoint.cc scrape.cc server_metrics.cc worker_metrics.cc
  PUBLIC berth_coordinator berth_worker PkgConfig::PROMETHEUS
  PRIVATE ${CIVETWEB_CPP} ${CIVETWEB})
if(NOT BERTH_SANITIZE)
  target_compile_options(berth_monitoring PRIVATE -O1)
endif()
