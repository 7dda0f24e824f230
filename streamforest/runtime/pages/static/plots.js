// Draws each [data-plot] with uPlot. Those in one .plots share their times, and a row of buttons.
// Users' text only ever reaches the page through the templates, which escape it.
(() => {
  "use strict";

  const ZOOM = 3;
  const RETRY_MILLISECONDS = 1500;
  const BUSY = 429;
  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
  const isTimed = document.documentElement.dataset.timed !== "false";
  const iso = (seconds) => new Date(1000 * seconds).toISOString();

  function showNumber(value, digits = 6) {
    const size = Math.abs(value);
    if (size !== 0 && (size < 1e-4 || size >= 1e15)) return value.toExponential(2);
    const notation = size >= 1e5 && digits < 10 ? "compact" : "standard";
    return value.toLocaleString("en", { maximumSignificantDigits: digits, notation });
  }

  function labelValues(_, ticks) {
    const short = ticks.map((tick) => showNumber(tick));
    return new Set(short).size === ticks.length ? short : ticks.map((tick) => showNumber(tick, 15));
  }

  function labelTimes(_, ticks, __, ___, step) {
    return ticks.map((tick, index) => {
      if (!isTimed) return showNumber(tick, 15);
      const [day, time] = iso(tick).split("T");
      if (step >= 86400) return day.slice(5);
      const isNewDay = index === 0 || !iso(ticks[index - 1]).startsWith(day);
      return time.slice(0, step >= 60 ? 5 : step >= 1 ? 8 : 12) + (isNewDay ? `\n${day.slice(5)}` : "");
    });
  }

  function describePoint(plot, index) {
    const [time, value, low, high] = plot.data.map((column) => column[index]);
    if (value == null) return "";
    const when = isTimed ? iso(time).slice(5, 19).replace("T", " ") : `record ${showNumber(time, 15)}`;
    const range = low === high ? `about ${showNumber(low ?? 0, 4)}` : `${showNumber(low, 4)} to ${showNumber(high, 4)}`;
    return `${when}: ${showNumber(value)}` + (low == null ? "" : `, expected ${range}`);
  }

  // Calls `draw` with the canvas, and functions that place a time and a value on it.
  function paint(chart, draw) {
    const { ctx, bbox } = chart;
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
    ctx.clip();
    draw(ctx, (time) => chart.valToPos(time, "x", true), (value) => chart.valToPos(value, "y", true));
    ctx.restore();
  }

  function drawBehind(chart, plot) {
    const { left, top, width, height } = chart.bbox;
    paint(chart, (ctx, x) => {
      for (const [start, end] of plot.spans) {
        const length = Math.max((end === null ? left + width : x(end)) - x(start), 4 * devicePixelRatio);
        ctx.fillStyle = colour("incident-area");
        ctx.fillRect(x(start), top, length, height);
        ctx.fillStyle = colour("alarm"); // So that a short one is seen in a long history.
        ctx.fillRect(x(start), top, length, 3 * devicePixelRatio);
      }
      ctx.fillStyle = colour("rebuild");
      for (const time of plot.ticks ?? []) ctx.fillRect(x(time), top + 0.96 * height, devicePixelRatio, height);
      ctx.fillStyle = colour("mark");
      if (plot.mark != null) ctx.fillRect(x(plot.mark) - 3 * devicePixelRatio, top, 6 * devicePixelRatio, height);
    });
  }

  function drawInFront(chart, plot) {
    const { left, width } = chart.bbox;
    paint(chart, (ctx, _, y) => {
      const drawLevel = (value, name) => {
        ctx.strokeStyle = colour(name);
        ctx.beginPath();
        ctx.moveTo(left, y(value));
        ctx.lineTo(left + width, y(value));
        ctx.stroke();
      };
      ctx.lineWidth = devicePixelRatio;
      ctx.setLineDash([5 * devicePixelRatio, 4 * devicePixelRatio]);
      for (const value of plot.expected ?? []) drawLevel(value, "faint");
      if (plot.limit != null) drawLevel(plot.limit, "alarm");
    });
  }

  function findValueRange(plot, least, most) {
    const ends = [least, most, ...(plot.expected ?? []), plot.limit].filter((value) => value != null);
    if (!ends.length) return [0, 1];
    const low = Math.min(...ends);
    const high = Math.max(...ends);
    const margin = 0.06 * (high - low) || 0.1 * Math.abs(high) || 1;
    return [low - margin, high + margin];
  }

  function drawPlot(figure, plot, onZoom) {
    const holder = figure.querySelector(".canvas");
    const readout = figure.querySelector("output");
    const axis = { stroke: colour("faint"), grid: { stroke: colour("grid"), width: 1 }, ticks: { show: false } };
    const edge = { stroke: colour("band-edge"), width: 0.6, points: { show: false } };
    const chart = new uPlot(
      {
        width: holder.clientWidth,
        height: holder.clientHeight,
        padding: [8, 14, 0, 0],
        tzDate: (seconds) => uPlot.tzDate(new Date(1000 * seconds), "Etc/UTC"),
        legend: { show: false },
        cursor: { y: false, points: { show: false }, drag: { setScale: false }, bind: { dblclick: () => null } },
        scales: { x: { time: isTimed }, y: { range: (_, least, most) => findValueRange(plot, least, most) } },
        axes: [
          { ...axis, values: labelTimes, size: 38, space: 64 },
          { ...axis, values: labelValues, size: (_, labels) => 16 + 7 * Math.max(5, ...(labels ?? []).map((each) => each.length)) },
        ],
        // The range comes first, so that the value is drawn over it.
        series: [{}, edge, edge, { stroke: colour("value"), width: 1.1, points: { size: 3, space: 8 } }],
        bands: [{ series: [1, 2], fill: colour("band") }],
        hooks: {
          drawClear: [(chart) => drawBehind(chart, plot)],
          draw: [(chart) => drawInFront(chart, plot)],
          setCursor: [(chart) => (readout.textContent = describePoint(plot, chart.cursor.idx))],
          setSelect: [
            (chart) => {
              const { left, width } = chart.select;
              if (width > 4) onZoom(chart.posToVal(left, "x"), chart.posToVal(left + width, "x"));
              chart.setSelect({ width: 0, height: 0 }, false);
            },
          ],
        },
      },
      [plot.data[0], plot.data[3], plot.data[2], plot.data[1]],
      holder,
    );
    new ResizeObserver(() => chart.setSize({ width: holder.clientWidth, height: holder.clientHeight })).observe(holder);
    return chart;
  }

  function drawGroup(group) {
    const figures = [...group.querySelectorAll("[data-plot]")];
    const plots = figures.map((figure) => JSON.parse(figure.dataset.plot));
    const first = Math.min(...plots.map((plot) => plot.data[0][0]));
    const last = Math.max(...plots.map((plot) => plot.data[0].at(-1)), Number(group.dataset.end) || 0, first + 1);
    const end = last + 0.01 * (last - first);
    const focus = Number(group.dataset.focus) || null;
    let shown = [first, end];

    function show(from, to) {
      const width = Math.min(Math.max(to - from, 0.01), end - first);
      const start = Math.min(Math.max(from, first), end - width);
      shown = [start, start + width];
      group.dataset.shown = width;
      for (const chart of charts) chart.setScale("x", { min: shown[0], max: shown[1] });
    }

    // Buttons close in on the incident while it is in sight.
    function zoom(factor) {
      const [from, to] = shown;
      const middle = focus !== null && from <= focus && focus <= to ? focus : (from + to) / 2;
      show(middle - (factor * (to - from)) / 2, middle + (factor * (to - from)) / 2);
    }

    const move = (share) => show(...shown.map((time) => time + share * (shown[1] - shown[0])));
    const actions = {
      in: () => zoom(1 / ZOOM),
      out: () => zoom(ZOOM),
      earlier: () => move(-0.5),
      later: () => move(0.5),
      all: () => show(first, end),
    };
    const charts = figures.map((figure, index) => drawPlot(figure, plots[index], show));
    for (const button of group.querySelectorAll("[data-action]")) button.onclick = actions[button.dataset.action];
    actions.all();
  }

  // A replay takes seconds, so the console's plots come after their page.
  async function load(place) {
    try {
      const response = await fetch(place.dataset.source);
      if (response.status === BUSY) return setTimeout(load, RETRY_MILLISECONDS, place);
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      place.replaceChildren(...(page.querySelector("main") ?? page.body).childNodes);
    } catch {
      place.textContent = "The console did not answer. Load the page again.";
    }
    place.querySelectorAll(".plots").forEach(drawGroup);
  }

  document.querySelectorAll(".plots").forEach(drawGroup);
  document.querySelectorAll("[data-source]").forEach(load);
})();
