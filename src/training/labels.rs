//! The bands of the chart: the built-in categories in their order, then a team's own labels.

use std::ops::Index;

use strum::{EnumCount, VariantArray};

use crate::model::{Category, Id, LabelId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Label {
    BuiltIn(Category),
    Custom(String),
}

impl Label {
    /// The name in JSON, CSV and URLs.
    pub fn key(&self) -> &str {
        match self {
            Self::BuiltIn(category) => category.key(),
            Self::Custom(name) => name,
        }
    }

    pub fn title(&self) -> &str {
        match self {
            Self::BuiltIn(category) => category.title(),
            Self::Custom(name) => name,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Labels(Vec<Label>);

impl Default for Labels {
    fn default() -> Self {
        Self(Category::VARIANTS.iter().copied().map(Label::BuiltIn).collect())
    }
}

impl Labels {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (LabelId, &Label)> {
        self.0.iter().enumerate().map(|(index, label)| (LabelId::new(index), label))
    }

    pub fn find(&self, key: &str) -> Option<LabelId> {
        self.iter().find(|(_, label)| label.key() == key).map(|(id, _)| id)
    }

    pub(super) fn custom_count(&self) -> usize {
        self.len() - Category::COUNT
    }

    pub(super) fn add(&mut self, name: &str) -> LabelId {
        self.find(name).unwrap_or_else(|| {
            self.0.push(Label::Custom(name.to_owned()));
            LabelId::new(self.len() - 1)
        })
    }
}

impl Index<LabelId> for Labels {
    type Output = Label;

    fn index(&self, id: LabelId) -> &Label {
        &self.0[id.index()]
    }
}

impl From<Category> for LabelId {
    fn from(category: Category) -> Self {
        Self::new(category as usize)
    }
}
