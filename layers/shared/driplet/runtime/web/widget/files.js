// A file that the bot sent: a download, with the picture above it if it is one.
import { icon, make } from "./dom.js";

// A blob's address belongs to the site, where an SVG or a page would run with the site's rights.
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const INERT_TYPE = "application/octet-stream";
const LARGEST_PICTURE = 10e6;

export function fileNode({ name, mediaType, size, path }, { labels, download }) {
  const isPicture = PICTURES.includes(mediaType) && size <= LARGEST_PICTURE;
  const note = make("span", { className: "size", role: "status" }, [sizeOf(size)]);
  const save = make("button", { type: "button", className: "save" }, [
    icon("M12 4v11m-5-5 5 5 5-5M5 20h14"), make("bdi", {}, [name]), note,
  ]);
  const node = make("div", { className: "file" }, [save]);
  let loading;

  function load() {
    return (loading ??= download(path, isPicture ? mediaType : INERT_TYPE).then(
      (address) => {
        note.textContent = sizeOf(size);
        if (isPicture) {
          node.prepend(make("img", { src: address, alt: name, onerror: (event) => event.target.remove() }));
        }
        return address;
      },
      (error) => {
        loading = null;
        note.textContent = error.status === 404 ? labels.gone : labels.downloadFailed;
      },
    ));
  }

  save.onclick = async () => {
    const href = await load();
    if (href) make("a", { href, download: name }).click();
  };
  if (isPicture) {
    new IntersectionObserver((entries, observer) => {
      if (!entries.some((entry) => entry.isIntersecting)) return;
      observer.disconnect();
      load();
    }).observe(node);
  }
  return node;
}

function sizeOf(bytes) {
  const [unit, each] = bytes < 1e6 ? ["kilobyte", 1e3] : ["megabyte", 1e6];
  const format = { style: "unit", unit, maximumFractionDigits: 1 };
  return Math.max(0.1, bytes / each).toLocaleString(undefined, format);
}
