import { figure } from "./report.ts";

const COLOURS = { edgeward: "#0b6e4f", "edgeward, no shortcuts": "#6fb39c", "Bare Hono": "#c4c9cf" };
const [WIDTH, LEFT, BAR, ROW] = [720, 175, 470, 24];

/** Bars in groups, as SVG. Each group is `[title, [label, value][]]`, and has a scale of its own. */
export function barChart(title, groups) {
  const text = (x, y, content, more = "") => `<text x="${x}" y="${y}"${more}>${content}</text>`;
  const parts = [text(16, 28, title, ' font-size="16" font-weight="bold"')];
  let y = 36;
  for (const [name, bars] of groups) {
    y += ROW + 6;
    parts.push(text(16, y, name, ' font-weight="bold"'));
    const longest = Math.max(...bars.map(([, value]) => value));
    for (const [label, value] of bars) {
      y += ROW;
      const width = Math.round((value / longest) * BAR);
      parts.push(
        text(LEFT - 8, y, label, ' text-anchor="end"'),
        `<rect x="${LEFT}" y="${y - 14}" width="${width}" height="18" fill="${COLOURS[label] ?? "#d9822b"}"/>`,
        text(LEFT + width + 6, y, figure(value)),
      );
    }
  }
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${y + 20}" font-family="sans-serif" font-size="13" fill="#1c2127">
<title>${title}</title>
<rect width="100%" height="100%" fill="#fff"/>
${parts.join("\n")}
</svg>
`;
}
