"use strict";
// Draws each figure with Plotly when it comes into view, and again when its width changes.

const charts = JSON.parse(document.getElementById("charts").textContent);
const hidden = new Set();
const LEAST_PANEL = 150, CHARACTER = 7.2, TEXT_LINE = 15;  // pixels

// Plotly reads some HTML in any text, and a label must stay the text that was typed.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function folded(text, letters) {
  const pattern = new RegExp(`.{1,${letters}}(?:\\s|$)|.{1,${letters}}(?<=[/_.:-])|.{1,${letters}}`, "gu");
  return (text.match(pattern) ?? []).map((line) => plain(line.trim()));
}

function series(trace, panel) {
  const { colour, dash, kind } = trace;
  const line = { color: colour, dash, width: { line: 2.2, seed: 1 }[kind] ?? 1.3 };
  const [x, y] = {
    horizontal: [panel.x.limits, [trace.y[0], trace.y[0]]],
    vertical: [[trace.x[0], trace.x[0]], panel.y.limits],
  }[kind] ?? [trace.x, trace.y];
  const look = {
    line: { mode: x.length < 15 ? "lines+markers" : "lines" },
    seed: { opacity: 0.35 },
    band: { fill: "toself", fillcolor: colour, opacity: 0.15, line: { width: 0 }, hoverinfo: "skip" },
    point: { mode: "markers", marker: { color: colour, symbol: trace.marker, size: 10 } },
    dots: { mode: "markers", marker: { color: colour, size: 5.5, opacity: 0.6 } },
    whisker: { line: { ...line, dash: "solid" } },
  }[kind];
  const ticks = new Map(panel.ticks.map(([place, name]) => [place.toPrecision(6), name]));
  const text = x.map((across, index) => {
    const value = (number) => (number === null ? "" : (+number.toPrecision(4)).toLocaleString("en", { maximumSignificantDigits: 4 }));
    const name = panel.rows[y[index]] ?? trace.name;
    const place = ticks.get(across.toPrecision(6)) ?? value(across);
    const where = panel.rows.length ? place : `${value(y[index])} at ${place}`;
    return plain(`${name}${trace.detail ? ` (${trace.detail})` : ""}: ${where}`);
  });
  const visible = !hidden.has(trace.method);
  return { type: "scatter", mode: "lines", x, y, line, text, visible, hoverinfo: "text",
           name: plain(trace.name), showlegend: panel.ownKey, ...look };
}

function shades(panel) {
  return { type: "heatmap", z: panel.shades, zmin: 0, zmax: panel.darkest, showscale: false,
           colorscale: [[0, "#f7fbff"], [0.5, "#6baed6"], [1, "#08306b"]], xgap: 1, ygap: 1,
           texttemplate: "%{z:.2f}", hovertemplate: "%{z:.3f}<extra></extra>" };
}

function draw(box) {
  const { panels, columns: most } = charts[box.dataset.chart];
  const width = box.clientWidth;
  const letters = Math.min(44, Math.floor((0.36 * width) / CHARACTER));
  const rows = panels.map((panel) => panel.rows.map((name) => folded(name, letters)));
  const sharesRows = rows[0].length > 0 && panels.every((each) => `${each.rows}` === `${panels[0].rows}`);
  const longest = Math.max(5, ...rows.flat(2).map((line) => line.replace(/&\w+;/g, "&").length));
  const left = 14 + CHARACTER * longest + (panels.some((panel) => panel.y.label) ? 22 : 0);
  const right = panels.some((panel) => panel.ownKey) ? 100 : 14;
  const gap = right + (sharesRows ? 10 : left);
  const room = width - left - right + gap;
  const fitting = Math.max(1, Math.min(most, Math.floor(room / (LEAST_PANEL + gap))));
  const lines = Math.ceil(panels.length / fitting), columns = Math.ceil(panels.length / lines);
  const across = Math.min(room / columns - gap, rows[0].length ? 420 : Infinity);

  const titles = panels.map((panel) => folded(panel.title, Math.floor((across + 20) / CHARACTER)));
  const tickLetters = Math.max(0, ...panels.flatMap((panel) => panel.ticks.map(([, name]) => name.length)));
  const upright = panels.every((panel) => panel.ticks.length * (CHARACTER * tickLetters + 6) <= across);
  const above = 8 + TEXT_LINE * Math.max(...titles.map((title) => title.length));
  const below = 14 + (upright ? TEXT_LINE : CHARACTER * tickLetters) + (panels.some((panel) => panel.x.label) ? 20 : 0);
  const rowHeight = 8 + TEXT_LINE * Math.max(1, ...rows.flat().map((name) => name.length));
  const tall = rows[0].length ? 8 + rowHeight * Math.max(...rows.map((each) => each.length))
                              : Math.min(0.7 * across, lines > 2 ? 130 : 220);
  const height = lines * (above + tall + below);

  const layout = { width, height, margin: { l: 0, r: 0, t: 0, b: 0 }, annotations: [], hovermode: "closest",
                   dragmode: false, font: { family: "system-ui, sans-serif", size: 12, color: "#1c1f23" },
                   showlegend: panels.some((panel) => panel.ownKey) };
  const data = panels.flatMap((panel, index) => {
    const id = index ? index + 1 : "", column = index % columns;
    const x = left + column * (across + gap), y = below + (lines - 1 - Math.floor(index / columns)) * (above + tall + below);
    const axis = (own, domain, anchor) => ({ domain, anchor, range: own.limits, title: { text: plain(own.label), standoff: 6, font: { size: 12 } },
      gridcolor: "#e9ebee", showgrid: !panel.shades, zeroline: false, showline: true, linecolor: "#9aa1a9", fixedrange: true,
      automargin: false, nticks: 6, tickangle: 0, type: "linear" });
    const xaxis = (layout[`xaxis${id}`] = axis(panel.x, [x / width, (x + across) / width], `y${id}`));
    const yaxis = (layout[`yaxis${id}`] = axis(panel.y, [y / height, (y + tall) / height], `x${id}`));
    if (panel.ticks.length) {
      Object.assign(xaxis, { tickmode: "array", tickvals: panel.ticks.map(([place]) => place),
                             ticktext: panel.ticks.map(([, name]) => plain(name)), tickangle: upright ? 0 : -90 });
    }
    if (panel.rows.length) {
      Object.assign(yaxis, { tickmode: "array", tickvals: panel.rows.map((_, row) => row), ticklabelstandoff: 5,
                             ticktext: rows[index].map((name) => name.join("<br>")), showticklabels: !(sharesRows && column) });
    }
    layout.annotations.push({ text: titles[index].join("<br>"), showarrow: false, xref: "paper", yref: "paper",
                              x: (x + across / 2) / width, y: (y + tall) / height, xanchor: "center", yanchor: "bottom" });
    layout[`legend${id}`] = { x: (x + across) / width, y: (y + tall) / height, yanchor: "top", itemsizing: "constant",
                              font: { size: 10 }, bgcolor: "rgba(0,0,0,0)" };
    const own = panel.shades ? [shades(panel)] : panel.traces.map((trace) => series(trace, panel));
    return own.map((each) => ({ ...each, xaxis: `x${id}`, yaxis: `y${id}`, legend: `legend${id}` }));
  });
  box.dataset.width = width;
  Plotly.react(box, data, layout, { displayModeBar: false });
}

const boxes = document.querySelectorAll("[data-chart]");
const drawIfNeeded = (box) => box.clientWidth && box.dataset.width != box.clientWidth && box.checkVisibility() && draw(box);
const inView = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => drawIfNeeded(entry.target)),
  { rootMargin: "600px" });
function drawAgain() {
  for (const box of boxes) {
    inView.unobserve(box);
    inView.observe(box);
  }
}
drawAgain();
addEventListener("resize", drawAgain);

// A method's button in any figure's key hides it in all of them.
const buttons = document.querySelectorAll("button[data-method]");
for (const button of buttons) {
  button.addEventListener("click", () => {
    if (!hidden.delete(button.dataset.method)) hidden.add(button.dataset.method);
    for (const each of buttons) each.ariaPressed = String(!hidden.has(each.dataset.method));
    for (const box of boxes) delete box.dataset.width;
    drawAgain();
  });
}

for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", () => (document.querySelector(link.hash).open = true));
}
