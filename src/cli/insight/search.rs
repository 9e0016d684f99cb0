//! Runs the command `search`.

use std::ops::ControlFlow;

use anyhow::Result;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::VariantNames;

use crate::cli::Selection;
use crate::cli::output::{self, prose, say, shortened};
use crate::insight;
use crate::insight::search::{self, Hit, Query, Question};
use crate::insight::transcripts::Transcripts;
use crate::model::event::TextKind;
use crate::model::record::time;
use crate::store::control;
use crate::system::home::Home;

const SHOWN_BY_DEFAULT: usize = 20;
const TITLE_WIDTH: usize = 60;

#[derive(Args)]
#[command(after_help = "\
A text must have all the words, in any order and any case. --where chooses the sessions to search.

Examples:
  hooktel search tax.py
  hooktel search 'half to even' rounding --since 30d
  hooktel search migration --in prompt,reply --where project=shop
  hooktel search --where commit=1a2b3c4")]
pub struct Search {
    /// Words, and phrases in quotes
    #[arg(value_name = "WORD", required_unless_present = "conditions")]
    words: Vec<String>,
    /// Only in texts of these kinds
    #[arg(long = "in", value_name = "KIND", value_delimiter = ',', value_parser = kind_parser())]
    kinds: Vec<TextKind>,
    #[command(flatten)]
    selection: Selection,
    /// List all hits, and not just a few for each session
    #[arg(long)]
    all: bool,
    /// Only the newest N hits [default: 20, or all with --all or --json]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print JSON, with all hits of each session
    #[arg(long)]
    json: bool,
}

fn kind_parser() -> impl TypedValueParser<Value = TextKind> {
    PossibleValuesParser::new(TextKind::VARIANTS).try_map(|word| word.parse::<TextKind>())
}

impl Search {
    pub fn run(self, home: &Home) -> Result<()> {
        let query = Query::of_arguments(&self.words)?;
        let store = control::open_store(home)?;
        let filter = insight::resolve(&store, self.selection.into())?;
        let wants_all = self.all || self.json;
        let question = Question { query, filter, kinds: self.kinds, wants_all };
        let limit = self.limit.unwrap_or(if wants_all { usize::MAX } else { SHOWN_BY_DEFAULT });
        let transcripts = Transcripts::open(home, &store.config);

        let (mut hits, mut is_cut) = (Vec::new(), false);
        let take = |hit: Hit| {
            is_cut = hits.len() == limit;
            if is_cut {
                return Ok(ControlFlow::Break(()));
            }
            if !self.json {
                print_hit(&hit, hits.last())?;
            }
            hits.push(hit);
            Ok(ControlFlow::Continue(()))
        };
        let mut notes = store.snapshot(|| search::search(&store, &transcripts, &question, take))?;
        if is_cut {
            notes.insert(0, format!("These are the newest {limit}. A higher --limit lists more."));
        }
        if self.json {
            notes.iter().for_each(|note| eprintln!("{note}"));
            return output::json(&hits);
        }
        if store.first_id()?.is_none() {
            return output::line(insight::EMPTY_STORE);
        }
        match hits.first() {
            Some(newest) => {
                say!("\n`hooktel show {}` retells the first of these.", newest.short_id)?
            }
            None if is_cut => {}
            None => say!("Nothing matches.")?,
        }
        notes.iter().try_for_each(|note| prose!("{note}"))
    }
}

fn print_hit(hit: &Hit, previous: Option<&Hit>) -> Result<()> {
    if previous.is_none_or(|previous| previous.session_id != hit.session_id) {
        let gap = if previous.is_some() { "\n" } else { "" };
        let project = hit.project.as_ref().map(|name| format!(", {name}")).unwrap_or_default();
        let title = shortened(hit.title.as_deref().unwrap_or_default(), TITLE_WIDTH);
        let heading = format!("{gap}{} ({}{project}) {title}", hit.short_id, hit.agent_tool);
        prose!("{}", heading.trim_end())?;
    }
    output::hanging(&format!("  {}  {:7}  ", time::to_local(hit.at), hit.kind), &hit.text)?;
    if hit.session_has_more {
        say!("  and more, which --where session_id={} lists", hit.short_id)?;
    }
    Ok(())
}
