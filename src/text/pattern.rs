//! The matches of a token pattern, one after another.

use regex::bytes::{Regex, RegexBuilder};
use regex_automata::dfa::dense::{self, DFA};
use regex_automata::dfa::{Automaton, StartKind};
use regex_automata::util::{start, syntax};
use regex_automata::{Anchored, nfa::thompson};

use crate::error::{Error, Result};

const MOST_BYTES: usize = 1 << 19;
/// After so many bytes without a match, a search takes over, whose time is linear in them.
const MOST_TRIED: usize = 16;

pub struct Pattern {
    regex: Regex,
    /// Words are so short that starting a search takes most of the time. This tries one place with no setting up.
    /// A pattern with a group, or a large one, has none.
    automaton: Option<DFA<Vec<u32>>>,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self> {
        let regex = RegexBuilder::new(text).unicode(false).size_limit(MOST_BYTES).build();
        let regex = regex.map_err(|error| Error::Invalid(format!("its token pattern: {error}")))?;
        let limits =
            dense::Config::new().dfa_size_limit(Some(MOST_BYTES)).determinize_size_limit(Some(MOST_BYTES));
        let automaton = dense::Builder::new()
            .configure(limits.start_kind(StartKind::Anchored).accelerate(false))
            .syntax(syntax::Config::new().unicode(false).utf8(false))
            .thompson(thompson::Config::new().utf8(false))
            .build(text);
        Ok(Self { automaton: automaton.ok().filter(|_| regex.captures_len() == 1), regex })
    }

    /// Calls `found` with where each match, or its group, starts and ends.
    #[inline(always)]
    pub fn find(&self, text: &[u8], mut found: impl FnMut(usize, usize) -> Result<()>) -> Result<()> {
        let Some(automaton) = &self.automaton else {
            let last = self.regex.captures_len() - 1;
            // A group that took no part gives an empty word.
            let span = |groups: regex::bytes::Captures| groups.get(last).map_or(0..0, |own| own.range());
            return self.regex.captures_iter(text).map(span).try_for_each(|own| found(own.start, own.end));
        };
        let mut at = 0;
        while at < text.len() {
            let word = match tried(automaton, text, at) {
                Ok(end) => at..end,
                Err(read) if read < MOST_TRIED => at..at,
                Err(_) => self.regex.find_at(text, at).map_or(text.len()..text.len(), |own| own.range()),
            };
            if !word.is_empty() {
                found(word.start, word.end)?;
            }
            at = word.end.max(at + 1);
        }
        Ok(())
    }
}

/// Where the match ends that starts at `first`, or how many bytes showed that there is none.
#[inline(always)]
fn tried(automaton: &DFA<Vec<u32>>, text: &[u8], first: usize) -> std::result::Result<usize, usize> {
    let before = start::Config::new().anchored(Anchored::Yes).look_behind(text[..first].last().copied());
    let (mut state, mut end) = (automaton.start_state(&before).map_err(|_| MOST_TRIED)?, None);
    for (at, &byte) in text.iter().enumerate().skip(first) {
        state = automaton.next_state(state, byte);
        if automaton.is_dead_state(state) {
            return end.ok_or(at - first);
        }
        // A match shows one byte late.
        end = if automaton.is_match_state(state) { Some(at) } else { end };
    }
    let ends_here = automaton.is_match_state(automaton.next_eoi_state(state));
    if ends_here { Ok(text.len()) } else { end.ok_or(text.len() - first) }
}
