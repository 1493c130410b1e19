//! As much XML as EC2's replies use. The main type is [`Element`].

use std::fmt::{self, Display};

/// An element with text or with children. Attributes are dropped, as no client reads them.
#[derive(Clone, Debug, Default)]
pub(super) struct Element {
    name: String,
    /// Still escaped.
    text: String,
    children: Vec<Element>,
}

impl Element {
    pub(super) fn leaf(name: &str, text: impl Display) -> Self {
        let text = text.to_string().replace('&', "&amp;").replace('<', "&lt;");
        Self { name: name.into(), text, children: Vec::new() }
    }

    pub(super) fn parent(name: &str, children: impl IntoIterator<Item = Self>) -> Self {
        Self { name: name.into(), text: String::new(), children: children.into_iter().collect() }
    }

    pub(super) fn parse(document: &str) -> Option<Self> {
        let mut open = vec![Self::default()];
        for piece in document.split('<').skip(1) {
            let (tag, text) = piece.split_once('>')?;
            if tag.starts_with(['?', '!']) {
                continue;
            }
            if !tag.starts_with('/') {
                let name = tag.split([' ', '/']).next()?.into();
                open.push(Self { name, text: text.into(), children: Vec::new() });
            }
            if tag.starts_with('/') || tag.ends_with('/') {
                let closed = open.pop()?;
                open.last_mut()?.children.push(closed);
            }
        }
        open.pop()?.children.pop()
    }

    pub(super) fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|it| it.name == name)
    }

    /// The text at a path such as `placement/availabilityZone`, or else none.
    pub(super) fn text(&self, path: &str) -> &str {
        path.split('/').try_fold(self, Self::child).map_or("", |it| &it.text)
    }

    /// The members of a list such as `instancesSet`.
    pub(super) fn items(&self, list: &str) -> &[Self] {
        self.child(list).map_or(&[], |it| &it.children)
    }

    /// The same, to change. A list that is missing is added.
    pub(super) fn items_mut(&mut self, list: &str) -> &mut Vec<Self> {
        let place = self.children.iter().position(|it| it.name == list).unwrap_or_else(|| {
            self.children.push(Self::parent(list, []));
            self.children.len() - 1
        });
        &mut self.children[place].children
    }

    /// Adds a child, in place of any of its name.
    pub(super) fn set(&mut self, child: Self) {
        self.remove(&child.name);
        self.children.push(child);
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.children.retain(|it| it.name != name);
    }
}

impl Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{}>{}", self.name, self.text)?;
        self.children.iter().try_for_each(|child| child.fmt(f))?;
        write!(f, "</{}>", self.name)
    }
}
