// The page of a report or of the dashboard: one study, or a list of them.

function ReportPage() {
  const { title, studies, layout } = study.parts;
  const sections = layout ? studySections() : [];
  const jump = ([id, label]) =>
    h("button", { key: id, onClick: () => document.getElementById(id).scrollIntoView() }, label);
  const entry = (each) => studyCard(each, `page?${new URLSearchParams({ study: each.name })}`);
  const home = link.home
    ? h("a.brand", { href: link.home }, "‹ Studies")
    : h("span.brand", "Upswing");
  document.title = title;
  return frame(home, sections.length > 1 && sections.map(jump), [
    h("h1", title),
    studies?.length > 0 && h(".grid.narrow.studies", studies.toReversed().map(entry)),
    studies?.length === 0 && h("p.note", "There is no study yet. It will appear here."),
    layout && [introduction(), sections.map(([, , content]) => content), trialDialog()],
    !layout && !studies && !study.parts.problem && h("p.note", "Loading…"),
  ]);
}

start(ReportPage);
