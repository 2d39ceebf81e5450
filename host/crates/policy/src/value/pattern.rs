//! The regular expressions of `pattern` and `matches`.

use std::convert::Infallible;
use std::fmt;

use regex::Regex;
use regex_syntax::ast::{self, Ast, ClassPerl, ClassPerlKind, ClassSetItem};

#[derive(Clone, Debug)]
pub struct Pattern {
    source: String,
    regex: Regex,
}

impl Pattern {
    /// `\d` is 0 to 9, as it is in CEL and JSON Schema. To the regex crate it is any script's digits.
    pub fn new(source: &str) -> Result<Self, String> {
        let tree = ast::parse::Parser::new().parse(source).map_err(|error| error.to_string())?;
        let Ok(classes) = ast::visit(&tree, PerlClasses::default());
        let mut ascii = source.to_owned();
        for class in classes.iter().rev().filter(|class| class.kind == ClassPerlKind::Digit) {
            let digits = if class.negated { "[^0-9]" } else { "[0-9]" };
            ascii.replace_range(class.span.start.offset..class.span.end.offset, digits);
        }
        let regex = Regex::new(&ascii).map_err(|error| error.to_string())?;
        Ok(Self { source: source.to_owned(), regex })
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}

/// Finds each `\d`, `\s` and `\w`, in order.
#[derive(Default)]
struct PerlClasses(Vec<ClassPerl>);

impl ast::Visitor for PerlClasses {
    type Output = Vec<ClassPerl>;
    type Err = Infallible;

    fn visit_pre(&mut self, tree: &Ast) -> Result<(), Infallible> {
        if let Ast::ClassPerl(class) = tree {
            self.0.push(ClassPerl::clone(class));
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Infallible> {
        if let ClassSetItem::Perl(class) = item {
            self.0.push(class.clone());
        }
        Ok(())
    }

    fn finish(self) -> Result<Self::Output, Infallible> {
        Ok(self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::Pattern;

    #[test]
    fn a_digit_is_one_of_ten() {
        let matches = |pattern, text| Pattern::new(pattern).unwrap().is_match(text);
        for pattern in [r"^\d$", r"^[a\d]$", r"^[^\D]$", r"^é?\d\d?$"] {
            assert!(matches(pattern, "7") && !matches(pattern, "٧"), "{pattern}");
        }
        assert!(matches(r"^\D$", "٧"));
        assert!(matches(r"^\\d$", r"\d"));
    }
}
