//! What all tools share: how they are listed, how their arguments are checked, and how long an answer may be.

use rmcp::handler::server::common::schema_for_input;
use rmcp::model::{JsonObject, ToolAnnotations};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::shelf::Shelf;
use crate::cli::failure::Failure;
use crate::text::printable;

/// Each tool limits its own rows. This is for a file whose names or warnings make even those too long.
const MOST_ANSWER_BYTES: usize = 24_000;

/// A tool's arguments. The comments on its fields are their descriptions.
pub trait Question: DeserializeOwned + JsonSchema + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;

    fn answer(self, shelf: &Shelf) -> Result<String, Failure>;
}

#[derive(Clone)]
pub struct Tool {
    pub listing: rmcp::model::Tool,
    answer: fn(JsonObject, &Shelf) -> Result<String, Failure>,
}

impl Tool {
    pub fn of<Q: Question>() -> Self {
        let schema = schema_for_input::<Q>().expect("a question is a struct");
        let hints =
            ToolAnnotations::new().read_only(true).destructive(false).idempotent(true).open_world(false);
        Self {
            listing: rmcp::model::Tool::new(Q::NAME, Q::DESCRIPTION, schema).with_annotations(hints),
            answer: |arguments, shelf| {
                let wrong =
                    |error| Failure::Usage(format!("The arguments do not match the tool's schema: {error}."));
                serde_json::from_value::<Q>(arguments.into()).map_err(wrong)?.answer(shelf)
            },
        }
    }

    /// A misspelt argument is refused, or the answer would pass for one to the question that was meant. serde cannot
    /// do that for a struct with flattened fields.
    pub fn call(&self, arguments: JsonObject, shelf: &Shelf) -> Result<String, Failure> {
        let properties = self.listing.input_schema["properties"].as_object();
        let known: Vec<_> = properties.into_iter().flatten().map(|(name, _)| name.as_str()).collect();
        if let Some(unknown) = arguments.keys().find(|name| !known.contains(&name.as_str())) {
            let (unknown, known) = (printable(unknown), known.join(", "));
            return Err(Failure::Usage(format!("There is no argument {unknown}. Choose from {known}.")));
        }
        (self.answer)(arguments, shelf)
    }
}

pub fn bounded(answer: &str) -> String {
    if answer.len() <= MOST_ANSWER_BYTES {
        return answer.to_owned();
    }
    let (kept, rest) = answer.split_at(answer.floor_char_boundary(MOST_ANSWER_BYTES));
    format!("{kept}\n[The last {} bytes of this answer are left out. Ask a narrower question.]\n", rest.len())
}
