
// One patient's registration at a time. Only that patient's images are decoded.
(() => {
  const element = (name) => document.getElementById(`patients-${name}`);
  const frame = document.getElementById("patients");
  const content = JSON.parse(element("content").textContent);
  const { lower, upper, template, patients, structures } = content;
  const colours = new Map(structures.map(([name, , colour]) => [name, colour]));
  const palette = bytesOf(content.palette);
  const topGy = Math.ceil(100 * patients.reduce((most, { dose_step_gy }) => Math.max(most, dose_step_gy), 0));
  const planes = [
    { name: "axial", across: 0, along: 1, through: 2, marks: content.sides },
    { name: "coronal", across: 0, along: 2, through: 1, marks: content.sides },
    { name: "sagittal", across: 1, along: 2, through: 0, marks: ["A", "P"] },
  ];
  const sizeOf = (plane) => [plane.across, plane.along].map((axis) => upper[axis] - lower[axis]);

  async function load(src) {
    const image = Object.assign(new Image(), { src });
    await image.decode();
    return image;
  }

  function wash(levels, stepGy) {
    const { width, height } = levels;
    const context = new OffscreenCanvas(width, height).getContext("2d");
    context.drawImage(levels, 0, 0);
    const pixels = context.getImageData(0, 0, width, height);
    for (let at = 0; at < pixels.data.length; at += 4) {
      const share = pixels.data[at] === content.unknown ? 0 : (pixels.data[at] * stepGy) / topGy;
      const colour = 3 * Math.round(255 * share);
      pixels.data.set(palette.subarray(colour, colour + 3), at);
      pixels.data[at + 3] = share < 0.1 ? 0 : 255;
    }
    context.putImageData(pixels, 0, 0);
    return context.canvas;
  }

  function trace(context, plane, outlines, dashes) {
    context.setLineDash(dashes);
    for (const { structure, points } of outlines.filter((line) => line.plane === plane.name)) {
      const steps = new Int16Array(bytesOf(points).buffer);
      context.beginPath();
      for (let at = 0; at < steps.length; at += 2) context.lineTo(steps[at] * content.step, steps[at + 1] * content.step);
      context.strokeStyle = colours.get(structure) ?? "#fff";
      context.stroke();
    }
  }

  // Draws in millimetres from the slices' crossing, with superior up.
  function draw(canvas, plane, title, images, patient) {
    const context = canvas.getContext("2d"), size = sizeOf(plane), zoom = canvas.width / size[0];
    const corner = [lower[plane.across], lower[plane.along]], up = plane.along === 2;
    context.setTransform(zoom, 0, 0, up ? -zoom : zoom, -zoom * corner[0], zoom * (up ? upper[2] : -corner[1]));
    for (const [image, opacity] of images) Object.assign(context, { globalAlpha: opacity }).drawImage(image, ...corner, ...size);
    Object.assign(context, { globalAlpha: 1, lineWidth: 2 / zoom });
    if (element("outlines").checked) {
      trace(context, plane, template.outlines, [5 / zoom, 6 / zoom]);
      trace(context, plane, patient.outlines, []);
    }
    context.resetTransform();
    context.setLineDash([]);
    Object.assign(context, { font: "20px sans-serif", fillStyle: "#fff", strokeStyle: "#000", lineWidth: 3 });
    const write = (text, x, y, textAlign) => {
      for (const paint of ["strokeText", "fillText"]) Object.assign(context, { textAlign })[paint](text, x, y);
    };
    write(`${title}, ${"xyz"[plane.through]} = ${content.positions[plane.through]} mm`, 6, 22, "left");
    write(plane.marks[0], 6, canvas.height - 8, "left");
    write(plane.marks[1], canvas.width - 6, canvas.height - 8, "right");
  }

  function describe(patient, place) {
    element("status").textContent = `${patient.id}, ${place + 1} of ${patients.length}. ${patient.status}`;
    element("previous").disabled = place === 0;
    element("next").disabled = place === patients.length - 1;
    element("scores").replaceChildren(
      ...structures.map(([name, title, colour]) => {
        const scores = patient.scores[name]?.map((value, index) => `${content.headings[index]} ${value}`);
        const item = Object.assign(document.createElement("li"), { textContent: `${title}: ${scores?.join(", ") ?? "–"}` });
        item.style.borderColor = colour;
        return item;
      }),
    );
  }

  async function show() {
    const place = element("choice").selectedIndex, patient = patients[place];
    const [cts, doses, means] = await Promise.all(
      [patient.ct, patient.dose, template.ct].map((sources) => Promise.all(sources.map(load))),
    );
    if (place !== element("choice").selectedIndex) return;
    planes.forEach((plane, index) => {
      const images = [[cts[index], 1], [means[index], element("fade").valueAsNumber]];
      if (element("dose").checked) images.push([wash(doses[index], patient.dose_step_gy), 0.35]);
      draw(element("patient").children[index], plane, "Patient", images, patient);
      draw(element("template").children[index], plane, "Template", [[means[index], 1]], patient);
    });
    describe(patient, place);
    frame.dataset.shown = patient.id;
  }

  function turn(pages) {
    element("choice").selectedIndex = Math.min(Math.max(element("choice").selectedIndex + pages, 0), patients.length - 1);
    show();
  }

  for (const row of ["patient", "template"]) {
    planes.forEach((plane, index) => {
      const canvas = element(row).children[index], [width, height] = sizeOf(plane);
      Object.assign(canvas, { width: Math.round((480 * width) / height), height: 480 });
      Object.assign(canvas.style, { flexGrow: (100 * width) / height, maxWidth: `${(330 * width) / height}px` });
    });
  }
  const scale = new ImageData(256, 1);
  for (let step = 0; step < 256; step++) scale.data.set([...palette.subarray(3 * step, 3 * step + 3), 255], 4 * step);
  element("scale").getContext("2d").putImageData(scale, 0, 0);
  element("top").textContent = `${topGy} Gy · ${content.quantity}`;
  element("choice").append(...patients.map(({ id }, place) => new Option(`${place + 1}. ${id}`)));
  for (const name of ["choice", "dose", "outlines", "fade"]) element(name).addEventListener("input", show);
  // A button that is disabled at either end would take the keyboard's focus with it.
  for (const [name, pages] of [["previous", -1], ["next", 1]]) {
    element(name).addEventListener("click", () => {
      turn(pages);
      if ([0, patients.length - 1].includes(element("choice").selectedIndex)) frame.focus();
    });
  }
  frame.addEventListener("keydown", (event) => {
    const pages = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!pages || event.altKey || event.target === element("fade")) return;
    event.preventDefault();
    turn(pages);
  });
  show();
})();
