
// Three linked planes over the mean CT. Array axes run to the patient's left, posterior and superior.
(async () => {
  const element = (name) => document.getElementById(`viewer-${name}`);
  const content = JSON.parse(element("content").textContent);
  const { shape, spacing, origin, layers, organs, regions, clusters } = content;
  const outlines = [...organs, ...regions];
  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
  const make = (tag, textContent = "") => Object.assign(document.createElement(tag), { textContent });
  const voxelAt = (mm) =>
    mm.map((at, axis) => clamp(Math.round((at - origin[axis]) / spacing[axis]), 0, shape[axis] - 1));
  const millimetres = (voxel, axis) => content.positions[axis][voxel[axis]];

  // Undoes _pack of viewer.py, and gives a function from a voxel to its value or NaN.
  async function unpack({ bytes, corner: [x0, y0, z0], shape: [nx, ny, nz], step }) {
    const stream = new Blob([bytesOf(bytes)]).stream().pipeThrough(new DecompressionStream("deflate"));
    const halves = new Uint8Array(await new Response(stream).arrayBuffer());
    const codes = new Uint16Array(halves.length / 2);
    for (let i = 0, code = 0; i < codes.length; i++) {
      codes[i] = code = (code + halves[i] + 256 * halves[codes.length + i]) & 0xffff;
    }
    return (voxel) => {
      const x = voxel[0] - x0, y = voxel[1] - y0, z = voxel[2] - z0;
      const inside = x >= 0 && x < nx && y >= 0 && y < ny && z >= 0 && z < nz;
      const code = inside ? codes[(x * ny + y) * nz + z] : 0;
      return code ? (code - 32768) * step : NaN;
    };
  }

  const ct = await unpack(content.ct);
  for (const part of [...layers, ...outlines]) part.at = await unpack(part.image);
  for (const layer of layers) Object.assign(layer, { colours: bytesOf(layer.palette), usual: layer.threshold });
  const planes = [
    { name: "axial", across: 0, along: 1, through: 2, marks: [...content.sides, "A", "P"] },
    { name: "coronal", across: 0, along: 2, through: 1, marks: [...content.sides, "S", "I"] },
    { name: "sagittal", across: 1, along: 2, through: 0, marks: ["A", "P", "S", "I"] },
  ].filter(({ name }) => !content.around || name === "coronal");
  // An unfolded wall is one plane, whose columns go around the organ, with no CT behind it.
  if (content.around) {
    planes[0].marks = ["P", "P", "S", "I"];
    for (const name of ["axial", "sagittal"]) element(name).remove();
    element("window").parentElement.style.display = "none";
  }
  let cross = voxelAt(content.start);
  let layer;
  let pointer; // Its plane, column and row, while it is over a plane.

  // Columns follow the array, which puts the patient's left on the right. Superior is up.
  const rowOf = (plane, index) => (plane.along === 2 ? shape[2] - 1 - index : index);

  function voxelIn(plane, column, row) {
    const voxel = [...cross];
    voxel[plane.across] = column;
    voxel[plane.along] = rowOf(plane, row);
    return voxel;
  }

  function wording(shown, value) {
    if (Number.isNaN(value)) return "–";
    if (shown.kind === "p") {
      const p = 10 ** -Math.abs(value);
      return p < 1e-4 ? p.toExponential(1) : p.toPrecision(2);
    }
    if (shown.kind === "ratio") return Math.exp(value).toPrecision(4);
    const decimals = clamp(-Math.round(Math.log10(shown.image.step)), 0, 20);
    return `${value.toFixed(decimals)} ${shown.unit}`.trim();
  }

  // Where the value's colour starts in the palette, or -1 below the threshold.
  function colourOf(value) {
    if (!(Math.abs(value) >= layer.threshold * (1 - 1e-9))) return -1;
    const [low, high] = layer.limits;
    return 3 * Math.round(255 * clamp((value - low) / (high - low), 0, 1));
  }

  function drawImages(plane, context, columns, rows) {
    const [low, high] = new Map(content.windows).get(element("window").value);
    const grey = new ImageData(columns, rows), coloured = new ImageData(columns, rows);
    for (let row = 0, at = 0; row < rows; row++) {
      for (let column = 0; column < columns; column++, at += 4) {
        const voxel = voxelIn(plane, column, row);
        grey.data.fill((255 * (ct(voxel) - low)) / (high - low), at, at + 3);
        grey.data[at + 3] = 255;
        const colour = colourOf(layer.at(voxel));
        if (colour < 0) continue;
        coloured.data.set(layer.colours.subarray(colour, colour + 3), at);
        coloured.data[at + 3] = 255 * element("opacity").valueAsNumber;
      }
    }
    const scratch = Object.assign(make("canvas"), { width: columns, height: rows });
    for (const image of [grey, coloured]) {
      scratch.getContext("2d").putImageData(image, 0, 0);
      context.imageSmoothingEnabled = image === grey;
      context.drawImage(scratch, 0, 0, plane.canvas.width, plane.canvas.height);
    }
  }

  function draw(plane) {
    const context = plane.canvas.getContext("2d");
    const columns = shape[plane.across], rows = shape[plane.along];
    const width = plane.canvas.width / columns, height = plane.canvas.height / rows;
    const line = (column, row, toColumn, toRow) => {
      context.moveTo(column * width, row * height);
      context.lineTo(toColumn * width, toRow * height);
    };
    const stroke = (strokeStyle, lineWidth) => {
      Object.assign(context, { strokeStyle, lineWidth, lineCap: "square" }).stroke();
      context.beginPath();
    };
    drawImages(plane, context, columns, rows);
    for (const outline of outlines.filter(({ shown }) => shown)) {
      const inside = (column, row) => outline.at(voxelIn(plane, column, row)) > 0;
      for (let row = 0; row <= rows; row++) {
        for (let column = 0; column <= columns; column++) {
          const here = inside(column, row);
          if (here !== inside(column - 1, row)) line(column, row, column, row + 1);
          if (here !== inside(column, row - 1)) line(column, row, column + 1, row);
        }
      }
      stroke(outline.colour, regions.includes(outline) ? 3.5 : 1.5);
    }
    const x = cross[plane.across] + 0.5, y = rowOf(plane, cross[plane.along]) + 0.5;
    line(0, y, x - 2, y), line(x + 2, y, columns, y), line(x, 0, x, y - 2), line(x, y + 2, x, rows);
    stroke("#ffffff80", 1.5);
    if (content.around) return markQuarters(context, plane.canvas);
    plane.slice.textContent = `${"xyz"[plane.through]} = ${millimetres(cross, plane.through)} mm`;
  }

  function markQuarters(context, { width, height }) {
    Object.assign(context, { font: `bold ${height / 26}px sans-serif`, textAlign: "center" });
    Object.assign(context, { fillStyle: "#fff", strokeStyle: "#000", lineWidth: 4 });
    content.around.slice(1).forEach((mark, index) => {
      for (const paint of ["strokeText", "fillText"]) context[paint](mark, (width * (index + 1)) / 4, height / 2);
    });
  }

  function place(voxel) {
    if (content.around) {
      const turn = voxel[0] / shape[0];
      return [
        ["Around the wall", `${Math.round(360 * turn)}° (${content.around[Math.round(4 * turn) % 4]})`],
        ["Along the wall (mm)", millimetres(voxel, 2)],
      ];
    }
    const within = organs.filter((organ) => organ.at(voxel) > 0).map(({ title }) => title);
    return [
      ["Position (mm)", [0, 1, 2].map((axis) => millimetres(voxel, axis)).join(", ")],
      ["Structures", within.join(", ") || "–"],
      ["Mean CT", Number.isNaN(ct(voxel)) ? "–" : `${ct(voxel)} HU`],
    ];
  }

  function showValues() {
    const voxel = pointer ? voxelIn(...pointer) : cross;
    element("at").textContent = pointer ? "At the pointer" : "At the cross";
    const values = [...place(voxel), ...layers.map((each) => [each.title, wording(each, each.at(voxel))])];
    element("values").replaceChildren(
      ...values.map(([title, text]) => {
        const entry = Object.assign(make("div"), { title: `${title}: ${text}` });
        entry.append(make("dt", title), make("dd", text));
        return entry;
      }),
    );
  }

  const scaleLabel = () => (layer.kind === "p" ? `${layer.label}: less dose ← → more dose` : layer.label);
  const ticks = () =>
    layer.ticks.map(([value, text]) => [(value - layer.limits[0]) / (layer.limits[1] - layer.limits[0]), text]);

  function showScale() {
    const [low, high] = layer.limits;
    const scale = new ImageData(256, 1);
    for (let step = 0; step < 256; step++) {
      const colour = colourOf(low + ((high - low) * step) / 255);
      if (colour >= 0) scale.data.set([...layer.colours.subarray(colour, colour + 3), 255], 4 * step);
    }
    element("scale").getContext("2d").putImageData(scale, 0, 0);
    element("label").textContent = scaleLabel();
    element("ticks").replaceChildren(
      ...ticks().map(([share, text]) => {
        const tick = make("span", text);
        Object.assign(tick.style, { left: `${100 * share}%`, translate: `${share % 1 ? -50 : -100 * share}% 0` });
        return tick;
      }),
    );
    element("reset").disabled = layer.threshold === layer.usual;
    const sign = layer.kind === "p" ? "p ≤" : layer.kind === "plain" && low < 0 ? "beyond ±" : "beyond";
    element("level").value = layer.threshold ? `${sign} ${wording(layer, layer.threshold)}` : "none";
  }

  function update() {
    planes.forEach(draw);
    showScale();
    showValues();
  }

  // The list then names no cluster, so that the same one can be chosen again.
  function moveTo(voxel) {
    cross = voxel.map((index, axis) => clamp(index, 0, shape[axis] - 1));
    element("cluster").value = "";
    update();
  }

  function chooseLayer(name) {
    layer = layers.find((each) => each.name === name) ?? layers[0];
    element("layer").value = layer.name;
    Object.assign(element("threshold"), { max: layer.limits[1], value: layer.threshold });
    update();
  }

  function setUpPlane(plane) {
    const frame = element(plane.name);
    const [widthMm, heightMm] = [plane.across, plane.along].map((axis) => shape[axis] * spacing[axis]);
    const canvas = (plane.canvas = frame.querySelector("canvas"));
    const aspect = widthMm / heightMm;
    plane.widthMm = widthMm;
    canvas.height = Math.ceil((content.around ? 1100 : 700) / Math.max(aspect, 1));
    canvas.width = Math.ceil(canvas.height * aspect);
    Object.assign(frame.style, { flexGrow: 100 * aspect, maxWidth: `${440 * aspect}px` });
    frame.querySelectorAll(".mark").forEach((mark, index) => (mark.textContent = plane.marks[index]));
    plane.slice = frame.querySelector(".slice");

    function point(event) {
      const box = canvas.getBoundingClientRect();
      const index = (share, axis) => clamp(Math.floor(share * shape[axis]), 0, shape[axis] - 1);
      const column = index((event.clientX - box.left) / box.width, plane.across);
      pointer = [plane, column, index((event.clientY - box.top) / box.height, plane.along)];
      if (event.buttons & 1) moveTo(voxelIn(...pointer));
      else showValues();
    }

    function step(event, axis, voxels) {
      event.preventDefault();
      moveTo(cross.with(axis, cross[axis] + voxels));
    }

    function press(event) {
      const way = (more, less) => (event.key === more) - (event.key === less);
      const right = way("ArrowRight", "ArrowLeft"), up = way("ArrowUp", "ArrowDown");
      const pages = way("PageUp", "PageDown"), home = event.key === "Home";
      if (event.altKey || event.ctrlKey || event.metaKey || !(right || up || pages || home)) return;
      pointer = undefined;
      if (home) event.preventDefault(), moveTo(voxelAt(content.start));
      else if (pages) step(event, content.around ? plane.along : plane.through, 5 * pages);
      else if (!event.shiftKey && !content.around) step(event, plane.through, right + up);
      else if (right) step(event, plane.across, right);
      else step(event, plane.along, plane.along === 2 ? up : -up);
    }

    // Only a plane that was clicked takes the wheel, so that scrolling past it still works.
    function turn(event) {
      if (document.activeElement === canvas && !content.around) step(event, plane.through, -Math.sign(event.deltaY));
    }

    canvas.addEventListener("pointerdown", point);
    canvas.addEventListener("pointermove", point);
    canvas.addEventListener("pointerleave", () => ((pointer = undefined), showValues()));
    canvas.addEventListener("wheel", turn, { passive: false });
    canvas.addEventListener("keydown", press);
  }

  function setUpControls() {
    const on = (name, type, act) => element(name).addEventListener(type, ({ target }) => act(target));
    element("layer").append(...layers.map(({ title, name }) => new Option(title, name)));
    element("window").append(...content.windows.map(([title]) => new Option(title)));
    element("window").value = content.window;
    element("opacity").value = content.opacity;
    element("cluster").append(new Option(clusters.length ? "Choose…" : "No clusters", ""));
    element("cluster").disabled = !clusters.length;
    clusters.forEach(({ group, title }, index) => {
      if (group !== clusters[index - 1]?.group) {
        element("cluster").append(Object.assign(make("optgroup"), { label: group }));
      }
      element("cluster").lastChild.append(new Option(title, index));
    });
    for (const outline of outlines) {
      const label = make("label", outline.title);
      const box = Object.assign(make("input"), { type: "checkbox", checked: outline.shown });
      box.style.accentColor = label.style.borderColor = outline.colour;
      box.addEventListener("change", () => ((outline.shown = box.checked), update()));
      label.prepend(box);
      element("outlines").append(label);
    }
    on("layer", "change", ({ value }) => chooseLayer(value));
    on("threshold", "input", ({ valueAsNumber }) => ((layer.threshold = valueAsNumber), update()));
    on("window", "change", update);
    on("opacity", "input", update);
    on("cluster", "change", ({ value }) => {
      if (value === "") return;
      cross = voxelAt(clusters[value].peak);
      update();
    });
    on("reset", "click", () => ((layer.threshold = layer.usual), chooseLayer(layer.name)));
    on("save", "click", () => {
      const view = { title: `${content.title}: ${layer.title}`, planes, scale: element("scale"), ticks: ticks() };
      const label = layer.threshold ? `${scaleLabel()} (shown: ${element("level").value})` : scaleLabel();
      saveView({ ...view, label, outlines: outlines.filter(({ shown }) => shown) });
    });
  }

  planes.forEach(setUpPlane);
  setUpControls();
  chooseLayer(content.layer);
  document.getElementById("viewer").dataset.ready = "";
})();
