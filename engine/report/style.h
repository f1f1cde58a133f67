#pragma once

namespace berth {

// The pages' style sheet. c0 to c5 are Okabe and Ito's colours, which colour-blind readers
// can tell apart.
inline constexpr const char* kReportStyle = R"(
:root { color-scheme: light dark; --text: #1c2128; --faint: #5c6570; --rule: #dde1e6; }
@media screen and (prefers-color-scheme: dark) {
  :root { --text: #e3e7eb; --faint: #9aa4af; --rule: #343b44; }
}
body { font: 15px/1.5 system-ui, sans-serif; color: var(--text); max-width: 70rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.6rem; margin: 0; }
h2 { font-size: 1.15rem; margin: 2rem 0 .6rem; border-bottom: 1px solid var(--rule); }
header p, footer, dt, th { color: var(--faint); font-weight: normal; }
header p, dd, figure { margin: 0; }
footer { margin-top: 2rem; }
.totals { display: flex; flex-wrap: wrap; gap: .8rem 2.4rem; margin: 1.4rem 0; }
.totals dd { font-size: 1.35rem; font-weight: 600; }
.facts div { display: grid; grid-template-columns: min(14rem, 40%) 1fr; gap: 1rem; }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr));
          gap: 1.4rem 2rem; }
figure { break-inside: avoid; }
figcaption .key { margin-left: .8rem; }
.key { white-space: nowrap; }
.key::before { content: ""; display: inline-block; width: .65em; height: .65em; margin-right: .35em;
               background: var(--colour); print-color-adjust: exact; }
.c0 { --colour: #0072b2; }
.c1 { --colour: #d55e00; }
.c2 { --colour: #009e73; }
.c3 { --colour: #cc79a7; }
.c4 { --colour: #56b4e9; }
.c5 { --colour: #e69f00; }
.c6 { --colour: var(--faint); }
.limit { --colour: var(--faint); stroke-dasharray: 6 4; }
text { font-size: 12px; fill: var(--faint); }
text.x { text-anchor: middle; }
text.y { text-anchor: end; }
.grid { stroke: var(--rule); }
polyline { fill: none; stroke: var(--colour); stroke-width: 1.7; stroke-linejoin: round; }
polygon { fill: var(--colour); opacity: .2; }
circle, rect { fill: var(--colour); }
.scrolls { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem 0 .25rem .9rem; text-align: right; white-space: nowrap; }
th:first-child, td:first-child { padding-left: 0; text-align: left; }
.change { width: auto; margin-bottom: 1.6rem; }
.change td:nth-child(3) { font-weight: 600; }
td svg { width: 100%; min-width: 7rem; height: .9rem; vertical-align: middle; }
summary { cursor: pointer; }
h3 { font-size: 1rem; margin: 1.4rem 0 .3rem; }
.verdict p { margin: .25rem 0; }
.scores dd { font-size: 1.9rem; }
.caption { color: var(--faint); margin: 0 0 .4rem; }
td.name, th.name { text-align: left; white-space: normal; min-width: 8rem; unicode-bidi: isolate; }
td.key { white-space: normal; }
.classes { table-layout: fixed; min-width: 44rem; }
.classes th:first-child { width: 30%; }
.classes td svg { min-width: 0; }
.narrow { width: auto; }
tr.best td { font-weight: 600; }
.matrix { max-width: 100%; height: auto; }
.matrix text { fill: var(--text); dominant-baseline: central; unicode-bidi: isolate; }
.matrix text.faint { fill: var(--faint); }
.matrix .frame { fill: none; stroke: var(--rule); }
)";

}  // namespace berth
