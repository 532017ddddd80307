//! A team's own rules, read from TOML. They have the last word on any block whose stack they match.

use std::path::{Path, PathBuf};
use std::{fs, io};

use regex::Regex;
use serde::Deserialize;
use toml::Spanned;

use super::categories::{Reason, Verdict};
use super::labels::Labels;
use crate::model::{Category, Id, LabelId, StackId, StackTable};
use crate::stacks::normal_path;

/// More bands than this cannot be told apart in a chart.
const MOST_CUSTOM_LABELS: usize = 64;

/// Rules that override the classifier, and installed packages that count as the team's own code.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    rules: Vec<Rule>,
    pub(crate) own_packages: Vec<String>,
    labels: Labels,
    fingerprint: String,
}

#[derive(Clone, Debug)]
struct Rule {
    file: Option<Regex>,
    function: Option<Regex>,
    /// Empty for any.
    only: Vec<Category>,
    /// None for a label, which leaves the category underneath as the classifier found it.
    category: Option<Category>,
    label: LabelId,
}

impl Rule {
    /// For each stack, whether one of its frames matches.
    fn matching_stacks(&self, table: &StackTable) -> Vec<bool> {
        let found = |pattern: &Option<Regex>, text: &str| {
            pattern.as_ref().is_none_or(|pattern| pattern.is_match(text))
        };
        let frames = table.frames.ids().map(|frame| table.text(frame));
        let matches: Vec<_> = frames
            .map(|frame| found(&self.file, &normal_path(frame.file)) && found(&self.function, frame.name))
            .collect();
        table.stacks.values().map(|stack| stack.iter().any(|frame| matches[frame.index()])).collect()
    }

    fn applies_to(&self, category: Category) -> bool {
        self.only.is_empty() || self.only.contains(&category)
    }
}

/// The rules, each with whether it matches each stack of one snapshot.
pub struct Rulebook<'a>(Vec<(&'a Rule, Vec<bool>)>);

impl<'a> Rulebook<'a> {
    pub fn new(rules: &'a Rules, table: &StackTable) -> Self {
        Self(rules.rules.iter().map(|rule| (rule, rule.matching_stacks(table))).collect())
    }

    /// That of the first rule that applies, else the one that follows from the reason.
    #[inline]
    pub(super) fn verdict(&self, stack: StackId, reason: Reason, are_phases_guessed: bool) -> Verdict {
        match self
            .0
            .iter()
            .find(|(rule, matches)| matches[stack.index()] && rule.applies_to(reason.category()))
        {
            Some((rule, _)) => Verdict {
                reason: rule.category.map_or(reason, Reason::Rule),
                label: rule.label,
                is_stackless: false,
                is_uncertain: false,
            },
            None => {
                let is_stackless = stack == StackId::EMPTY && !matches!(reason, Reason::Stated(_));
                let is_uncertain =
                    reason.is_weak() || (are_phases_guessed && is_stackless && reason.rests_on_phase());
                Verdict { reason, label: reason.category().into(), is_stackless, is_uncertain }
            }
        }
    }
}

/// Why a file of rules cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RulesError {
    #[error("cannot read the rules in {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("bad rule in {}, line {line}: {message}", path.display())]
    Invalid { path: PathBuf, line: usize, message: String },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RulesFile {
    #[serde(default)]
    own_packages: Vec<String>,
    #[serde(default)]
    rule: Vec<Spanned<RuleEntry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleEntry {
    file: Option<Spanned<String>>,
    function: Option<Spanned<String>>,
    #[serde(default)]
    only: Vec<Category>,
    category: Option<Category>,
    label: Option<String>,
}

/// A message, and the byte of the text that it is about.
struct Fault(usize, String);

impl Rules {
    /// Reads a TOML file of rules.
    pub fn load(path: &Path) -> Result<Self, RulesError> {
        let text =
            fs::read_to_string(path).map_err(|cause| RulesError::Unreadable { path: path.into(), cause })?;
        Self::parse(&text, path)
    }

    /// Changes whenever the rules do. Empty without rules.
    pub(crate) fn fingerprint(&self) -> String {
        self.fingerprint.clone()
    }

    pub(crate) fn labels(&self) -> &Labels {
        &self.labels
    }

    pub(super) fn parse(text: &str, path: &Path) -> Result<Self, RulesError> {
        Self::from_toml(text).map_err(|Fault(offset, message)| {
            let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
            RulesError::Invalid { path: path.into(), line, message }
        })
    }

    fn from_toml(text: &str) -> Result<Self, Fault> {
        let file: RulesFile = toml::from_str(text)
            .map_err(|error| Fault(error.span().map_or(0, |span| span.start), error.message().to_owned()))?;
        let mut labels = Labels::default();
        let rules = file.rule.iter().map(|entry| compile(entry, &mut labels)).collect::<Result<_, _>>()?;
        let own_packages =
            file.own_packages.iter().map(|name| name.replace('.', "/").replace('-', "_")).collect();
        Ok(Self { rules, own_packages, labels, fingerprint: blake3::hash(text.as_bytes()).to_string() })
    }
}

fn compile(spanned: &Spanned<RuleEntry>, labels: &mut Labels) -> Result<Rule, Fault> {
    let entry = spanned.get_ref();
    let fault = |message: &str| Fault(spanned.span().start, message.to_owned());
    if entry.file.is_none() && entry.function.is_none() {
        return Err(fault("give it a `file` or a `function` pattern"));
    }
    let (category, label) = match (entry.category, entry.label.as_deref().map(str::trim)) {
        (Some(category), None) => (Some(category), category.into()),
        (None, Some(name)) if !name.is_empty() => (name.parse().ok(), labels.add(name)),
        _ => return Err(fault("give it either a `category` or a `label`")),
    };
    if labels.custom_count() > MOST_CUSTOM_LABELS {
        return Err(fault(&format!("use at most {MOST_CUSTOM_LABELS} different labels")));
    }
    let (file, function) = (entry.file.as_ref().map(pattern), entry.function.as_ref().map(pattern));
    Ok(Rule {
        file: file.transpose()?,
        function: function.transpose()?,
        only: entry.only.clone(),
        category,
        label,
    })
}

fn pattern(text: &Spanned<String>) -> Result<Regex, Fault> {
    Regex::new(text.get_ref())
        .map_err(|error| Fault(text.span().start, format!("the pattern is no regular expression: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(text: &str) -> String {
        Rules::parse(text, Path::new("team.toml")).unwrap_err().to_string()
    }

    #[test]
    fn a_bad_rule_is_reported_with_its_line() {
        let good = "[[rule]]\nfile = 'a'\nlabel = 'b'\n\n";
        for (bad, line, hint) in [
            ("[[rule]]\nlabel = 'x'\nfile = '*.py'", 7, "no regular expression"),
            ("[[rule]]\nfile = 'x'\ncategory = 'weights'", 7, "`parameters`"),
            ("[[rule]]\nfiel = 'x'", 6, "`file`"),
            ("[[rule]]\nfile = 'x'", 5, "either a `category` or a `label`"),
            ("[[rule]]\nlabel = 'x'", 5, "pattern"),
            ("[[rule]]\nfile = 'x", 6, "string"),
        ] {
            let message = error(&format!("{good}{bad}"));
            assert!(message.starts_with(&format!("bad rule in team.toml, line {line}: ")), "{message}");
            assert!(message.contains(hint), "{message}");
        }
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let rules =
            Rules::parse("\u{feff}[[rule]]\r\nfile = 'a'\r\nlabel = 'tower'\r\n", Path::new("")).unwrap();
        assert_eq!(rules.labels().find("tower"), Some(rules.rules[0].label));
    }
}
