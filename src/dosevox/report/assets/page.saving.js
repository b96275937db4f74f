
// Saves figures: as their vectors, or drawn from these at the resolution that journals ask for.
const PRINT_DPI = 300;
const bytesOf = (base64) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));

function saveFile(parts, name) {
  const href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// A canvas states no resolution, so PNG's chunk for it goes in after the file's header.
function saveCanvas(canvas, name) {
  const png = bytesOf(canvas.toDataURL("image/png").split(",")[1]);
  const chunk = new Uint8Array([0, 0, 0, 9, ...new TextEncoder().encode("pHYs"), ...Array(13).fill(0)]);
  const numbers = new DataView(chunk.buffer);
  for (const at of [8, 12]) numbers.setUint32(at, Math.round(PRINT_DPI / 0.0254));
  chunk[16] = 1;
  let crc = -1;
  for (const byte of chunk.subarray(4, 17)) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  }
  numbers.setInt32(17, ~crc);
  saveFile([png.subarray(0, 33), chunk, png.subarray(33)], `${name}.png`);
}

for (const button of document.querySelectorAll("button[data-save]")) {
  button.addEventListener("click", async () => {
    const image = button.closest("figure").querySelector("img");
    const { name } = button.parentElement.dataset;
    if (button.dataset.save === "svg") return saveFile([bytesOf(image.src.split(",")[1])], `${name}.svg`);
    await image.decode();
    const [width, height] = ["width", "height"].map((side) => Math.round((image.getAttribute(side) * PRINT_DPI) / 96));
    const canvas = Object.assign(document.createElement("canvas"), { width, height });
    const context = Object.assign(canvas.getContext("2d"), { fillStyle: "#fff" });
    context.fillRect(0, 0, width, height);
    context.drawImage(image, 0, 0, width, height);
    saveCanvas(canvas, name);
  });
}
