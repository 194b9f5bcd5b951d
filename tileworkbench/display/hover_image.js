// An image that tells the kernel where the pointer is, and shows the kernel's answer beside the pointer.
const PAUSE_MS = 30;

function render({ model, el }) {
  const image = document.createElement("img");
  const tip = document.createElement("div");
  image.alt = "The tile's values, and the parts of the arrays that the block touches";
  image.style.cssText = "width:100%;display:block;cursor:crosshair";
  tip.className = "tw-readout";
  tip.style.cssText =
    "position:absolute;display:none;pointer-events:none;white-space:pre;padding:2px 6px;border-radius:3px;" +
    "font:12px monospace;color:white;background:rgba(0,0,0,0.85)";
  el.style.position = "relative";
  el.append(image, tip);

  const showImage = () => {
    URL.revokeObjectURL(image.src);
    image.src = URL.createObjectURL(new Blob([model.get("value")], { type: "image/png" }));
  };
  const showTip = () => {
    tip.textContent = model.get("readout");
    tip.style.display = tip.textContent && image.matches(":hover") ? "block" : "none";
  };

  let timer;
  image.addEventListener("mousemove", ({ offsetX, offsetY }) => {
    const [x, y] = [offsetX / image.width, offsetY / image.height];
    tip.style.left = `${offsetX}px`;
    tip.style.top = `${offsetY + 14}px`;
    tip.style.transform = x > 0.6 ? "translateX(calc(-100% - 8px))" : "translateX(12px)";
    showTip();
    clearTimeout(timer);
    timer = setTimeout(() => {
      model.set("pointer", [x, y]);
      model.save_changes();
    }, PAUSE_MS);
  });
  image.addEventListener("mouseleave", showTip);
  model.on("change:value", showImage);
  model.on("change:readout", showTip);
  showImage();
  return () => URL.revokeObjectURL(image.src);
}

export default { render };
