import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { MapWorkersResponse, Tile } from "../../../gen/berth/v1/survey_pb.js";
import { countText, numberText, sum } from "../format.js";
import { NEARLY_FULL_PERCENT } from "../parts/meters.js";
import { listHref, objectHref, type Query } from "../route.js";
import { moveFocus } from "./arrow-keys.js";

/** Up to here tiles are drawn large, and a few rows still hold them all. */
const LARGE_TILES_MAX = 200;

export function FleetMap({ map, filter }: { map: MapWorkersResponse; filter: Query }): VNode {
  const [visited, setVisited] = useState("");
  const all = map.classes.flatMap(({ tiles }) => tiles);
  const current = all.find(({ firstWorker }) => firstWorker === visited);

  function hrefOf({ firstWorker, workers }: Tile, sandboxClass: string): string {
    if (workers === 1) return objectHref("workers", { name: firstWorker });
    const group = sandboxClass ? { class: sandboxClass } : { standing: "unregistered" };
    return listHref("workers", { ...filter, ...group, from: firstWorker });
  }

  return (
    <>
      <div
        class={all.length > LARGE_TILES_MAX ? "map dense" : "map"}
        role="toolbar"
        aria-label="Map of workers"
        onKeyDown={moveFocus}
      >
        {map.classes.map(({ sandboxClass, tiles }) => (
          <div key={sandboxClass} role="group" aria-label={sandboxClass || "Unregistered"}>
            <h3>
              {sandboxClass || "Unregistered"}{" "}
              <small class="muted">
                {countText(
                  sum(tiles, ({ workers }) => workers),
                  "worker",
                )}
              </small>
            </h3>
            <div class="tiles">
              {tiles.map((tile, index) => (
                // Shared tiles change their first worker as the fleet grows, and must keep the focus all the same.
                <a
                  key={map.workersPerTile === 1 ? tile.firstWorker : index}
                  href={hrefOf(tile, sandboxClass)}
                  {...looksOf(tile.fullnessPercent, tile.outOfService / tile.workers)}
                  aria-label={describe(tile)}
                  tabIndex={tile === (current ?? all[0]) ? 0 : -1}
                  onFocus={() => setVisited(tile.firstWorker)}
                  onMouseEnter={() => setVisited(tile.firstWorker)}
                />
              ))}
            </div>
          </div>
        ))}
      </div>
      <div class="legend muted">
        <p>{current ? describe(current) : "Point at a tile, or move among them with the arrow keys."}</p>
        <span>
          <i {...looksOf(0, 0)} /> empty
        </span>
        <span>
          <i {...looksOf(50, 0)} /> half booked
        </span>
        <span>
          <i {...looksOf(100, 0)} /> {NEARLY_FULL_PERCENT}% or more
        </span>
        <span>
          <i {...looksOf(0, 1)} /> out of service
        </span>
        {map.workersPerTile > 1 && <span>Up to {numberText(map.workersPerTile)} workers a tile</span>}
      </div>
    </>
  );
}

/** The fill's height is the fullness, and the hatching's width the share that is out of service. */
function looksOf(percent: number, outShare: number): { class: string; style: Record<string, string> } {
  return {
    class: percent >= NEARLY_FULL_PERCENT ? "tile high" : "tile",
    style: { "--fill": visibleShare(percent), "--out": visibleShare(100 * outShare) },
  };
}

/** A sliver of a small tile would look like nothing. */
function visibleShare(percent: number): string {
  return `${percent > 0 ? Math.max(percent, 15) : 0}%`;
}

function describe({ firstWorker, workers, fullnessPercent, outOfService }: Tile): string {
  const [who, out] =
    workers === 1
      ? [firstWorker, ""]
      : [`${countText(workers, "worker")} from ${firstWorker}`, `${outOfService} `];
  return `${who}: ${fullnessPercent}% booked${outOfService > 0 ? `, ${out}out of service` : ""}`;
}
