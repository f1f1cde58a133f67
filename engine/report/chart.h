#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/report/curve.h"
#include "engine/report/html.h"

namespace berth {

struct ChartLine {
  std::string name;
  Curve curve;
  bool is_limit = false;  // Drawn dashed, and with no dots.
  // Lines that set the same one share it. By default each takes the next, and gets a key.
  std::optional<int> colour;
};

struct Chart {
  std::string title;
  std::vector<ChartLine> lines;
  bool from_zero = true;
  double unit = 1;  // The axis counts in these.
};

// A <figure> with the chart as SVG over steps 0 to `steps`, or nothing if no line has a point.
// Behind each line is a band from the least to the most of the values that its points stand for.
// engine/report/style.h has the classes.
Html draw_chart(const Chart& chart, int64_t steps);

// Four significant digits, or all those before the point: "0.9375", "2e-05", "12,480".
std::string format_figure(double value);

}  // namespace berth
