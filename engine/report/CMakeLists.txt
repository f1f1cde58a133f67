berth_library(berth_report
  SOURCES chart.cc comparison.cc comparison_page.cc curve.cc evaluation.cc html.cc matrix_figure.cc
          model_card.cc page.cc results_section.cc run_charts.cc
  PUBLIC berth_plan
  PRIVATE berth_node)
if(NOT BERTH_SANITIZE)
  target_compile_options(berth_report PRIVATE -O1)
endif()
