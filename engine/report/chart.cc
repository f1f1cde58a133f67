#include "engine/report/chart.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/units.h"

namespace berth {
namespace {

// The picture's size, and the edges of the plot within it.
constexpr int kChartWidth = 520;
constexpr int kChartHeight = 250;
constexpr int kPlotLeft = 78;  // Room for "10,000,000".
constexpr int kPlotRight = kChartWidth - 28;
constexpr int kPlotTop = 10;
constexpr int kPlotBottom = kChartHeight - 26;

constexpr int kMostTicks = 6;
constexpr size_t kMostDots = 40;

// Maps the values from `low` to `high` onto the picture, from `start` to `end`.
struct ChartAxis {
  double low;
  double high;
  double tick;
  int start;
  int end;

  double place(double value) const { return std::lerp(start, end, (value - low) / (high - low)); }

  std::vector<double> ticks() const {
    std::vector<double> values;
    // The quotients may be a rounding error off the whole numbers that they stand for.
    const auto last = static_cast<int64_t>(std::floor(high / tick + 1e-6));
    for (int64_t i = std::llround(low / tick); i <= last; ++i) values.push_back(i * tick);
    return values;
  }
};

// 1, 2 or 5 times a power of ten.
double tick_for(double span) {
  const double least = span / kMostTicks;
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const int factor : {1, 2, 5}) {
    if (factor * power >= least) return factor * power;
  }
  return 10 * power;
}

ChartAxis step_axis(int64_t steps) {
  return {0, static_cast<double>(steps), std::max(1.0, tick_for(steps)), kPlotLeft, kPlotRight};
}

ChartAxis value_axis(const Chart& chart) {
  double low = chart.from_zero ? 0 : std::numeric_limits<double>::max();
  double high = std::numeric_limits<double>::lowest();
  for (const ChartLine& line : chart.lines) {
    for (const Curve::Point& point : line.curve.points()) {
      low = std::min(low, point.least / chart.unit);
      high = std::max(high, point.most / chart.unit);
    }
  }
  // Ticks any closer would have the same labels.
  const double least_span = std::abs(high) < 1e-30 ? 1 : std::abs(high) / 100;
  if (low > least_span) low = std::min(low, high - least_span);  // No score's axis goes past 1.
  high = std::max(high, low + least_span);
  const double tick = tick_for(high - low);
  return {std::floor(low / tick) * tick, std::ceil(high / tick) * tick, tick, kPlotBottom,
          kPlotTop};
}

Html draw_axes(const ChartAxis& x, const ChartAxis& y) {
  Html axes;
  for (const double value : y.ticks()) {
    axes += html(R"(<path class="grid" d="M{0} {2:.1f}H{1}"/>)"
                 R"(<text class="y" x="{0}" y="{2:.1f}" dx="-8" dy="4">{3}</text>)",
                 kPlotLeft, kPlotRight, y.place(value), format_figure(value));
  }
  for (const double step : x.ticks()) {
    axes += html(R"(<text class="x" x="{:.1f}" y="{}" dy="19">{}</text>)", x.place(step),
                 kPlotBottom, step == 0 ? "step" : format_figure(step));
  }
  return axes;
}

Html draw_line(const ChartLine& line, double unit, const ChartAxis& x, const ChartAxis& y) {
  const std::vector<Curve::Point>& points = line.curve.points();
  std::string means;
  std::string band;
  Html dots;
  for (const Curve::Point& point : points) {
    const auto at = [&](double value) {
      return fmt::format("{:.1f},{:.1f} ", x.place(point.step), y.place(value / unit));
    };
    means += at(point.mean);
    band.insert(0, at(point.least)).append(at(point.most));
    if (line.is_limit || points.size() > kMostDots) continue;
    dots +=
        html(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>{} at step {}: {}</title></circle>)",
             x.place(point.step), y.place(point.mean / unit), line.name, format_figure(point.step),
             format_figure(point.mean / unit));
  }
  const bool spreads = std::ranges::any_of(
      points, [](const Curve::Point& point) { return point.least < point.most; });
  return html(R"({}<polyline points="{}"/>{})",
              spreads ? html(R"(<polygon points="{}"/>)", band) : Html(), means, dots);
}

}  // namespace

std::string format_figure(double value) {
  if (value < 1000 || value >= 1e9) return fmt::format("{:.4g}", value);
  return format_count(std::llround(value));
}

Html draw_chart(const Chart& chart, int64_t steps) {
  const auto is_empty = [](const ChartLine& line) { return line.curve.points().empty(); };
  if (std::ranges::all_of(chart.lines, is_empty)) return {};
  const ChartAxis x = step_axis(steps);
  const ChartAxis y = value_axis(chart);
  Html legend;
  Html lines;
  int colour = 0;
  for (const ChartLine& line : chart.lines) {
    if (is_empty(line)) continue;
    const std::string style =
        line.is_limit ? "limit" : fmt::format("c{}", line.colour ? *line.colour : colour++);
    if (!line.colour) legend += html(R"( <span class="key {}">{}</span>)", style, line.name);
    lines += html("<g class=\"{}\">{}</g>\n", style, draw_line(line, chart.unit, x, y));
  }
  return html(R"(<figure><figcaption><b>{0}</b>{1}</figcaption>
<svg viewBox="0 0 {2} {3}" role="img" aria-label="{0}, by step">{4}
{5}</svg></figure>
)",
              chart.title, legend, kChartWidth, kChartHeight, draw_axes(x, y), lines);
}

}  // namespace berth
