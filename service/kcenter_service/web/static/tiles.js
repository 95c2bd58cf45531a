// Lays a tile server's images under the picture.

import { byId, element, say } from "./dom.js";

const TILE_PX = 256;
const DEEPEST_ZOOM = 18;

function integers([low, high]) {
  const first = Math.floor(low);
  return Array.from({ length: Math.max(0, Math.ceil(high) - first) }, (_, index) => first + index);
}

/** Tiles are numbered from the north-west corner, and columns repeat around the world. */
function tilesIn(viewport) {
  const z = Math.max(0, Math.min(Math.round(Math.log2(viewport.scale / TILE_PX)), DEEPEST_ZOOM));
  const across = 2 ** z;
  const [xs, [south, north]] = viewport.ranges;
  const columns = integers(xs.map((x) => across * Math.max(-2, Math.min(x, 3))));
  const rows = integers([Math.max(0, 1 - north) * across, Math.min(1, 1 - south) * across]);
  const corner = (column, row) => viewport.toPixel([column / across, 1 - row / across]).map(Math.round);
  return columns.flatMap((column) =>
    rows.map((y) => ({
      key: [z, column, y].join(),
      numbers: { z, x: ((column % across) + across) % across, y },
      corners: [corner(column, y), corner(column + 1, y + 1)],
    })),
  );
}

export class Tiles {
  #baseMap;
  #images = new Map();

  constructor(baseMap) {
    this.#baseMap = baseMap;
    this.show(null);
  }

  /** Without a viewport, there are none. */
  show(viewport) {
    const shown = new Map();
    for (const { key, numbers, corners } of viewport ? tilesIn(viewport) : []) {
      const image = this.#images.get(key) ?? this.#load(numbers);
      const [[left, top], [right, bottom]] = corners;
      Object.assign(image.style, {
        left: `${left}px`,
        top: `${top}px`,
        width: `${right - left}px`,
        height: `${bottom - top}px`,
      });
      shown.set(key, image);
    }
    this.#images = shown;
    byId("tiles").replaceChildren(...shown.values());
    this.#credit();
  }

  #load(numbers) {
    // Public tile servers want to know the site. They are told its origin, and no stream's name.
    const image = Object.assign(element("img", ""), { alt: "", referrerPolicy: "strict-origin" });
    image.onerror = () => {
      image.hidden = true;
      this.#credit();
    };
    image.src = this.#baseMap.tiles.replace(/{([xyz])}/g, (_, name) => numbers[name]);
    return image;
  }

  #credit() {
    const images = [...this.#images.values()];
    const failure = images.some((image) => image.hidden) && "Some map tiles did not load";
    say("attribution", [failure, images.length && this.#baseMap.attribution].filter(Boolean).join(" · "));
  }
}
