berth_library(berth_report
  SOURCES chart.cc curve.cc html.cc page.cc run_charts.cc
  PUBLIC berth_plan
  PRIVATE berth_node)
