// An error as an attempt's reason: its message, then the frames from the innermost out.

/** For each line of the bundle, the file and line that it came from, or 0 for the SDK's own. */
export interface Origins {
  files: string[];
  lines: ([file: number, line: number] | 0)[];
}

/** build.ts adds it to the end of the bundle. */
declare const hookmoorOrigins: Origins;

const MOST_FRAMES = 12;
const LONGEST_MESSAGE = 1000;
const FRAME = /^(?:async\*)?(.*)@bundle\.js:(\d+):\d+$/gm;

export function explain(error: unknown): string {
  const message = String(error).slice(0, LONGEST_MESSAGE);
  if (!(error instanceof Error)) return message;
  const frames = [...(error.stack ?? "").matchAll(FRAME)].flatMap(([, name = "", line]) => {
    const origin = hookmoorOrigins.lines[Number(line) - 1];
    if (!origin) return [];
    return `  at ${name || "<anonymous>"} (${hookmoorOrigins.files[origin[0]] ?? ""}:${origin[1]})`;
  });
  const cause = error.cause instanceof Error ? [`caused by ${String(error.cause)}`] : [];
  return [message, ...[...new Set(frames)].slice(0, MOST_FRAMES), ...cause].join("\n");
}
