//! Loading a SQL statement: its `${…}` become parameters, and the database types its columns.

use std::ops::Range;
use std::sync::Arc;

use super::document::Node;
use super::format::Format;
use super::names::Names;
use super::{Diagnostic, Result, columns, written};
use crate::expr::{Form, Piece, Problem, Syntax, split_template};
use crate::sql::{self, Dialect, Token, Tokens, caller_filter};
use crate::value::{Draft, Purpose, SqlProblem, Statement, Text, Type};
use crate::{Param, Sql};

impl Names<'_, '_> {
    /// The statement in `node`, and the type of its rows. `owner` may have `types` for them.
    pub(super) fn sql(
        &mut self,
        owner: &Node,
        node: &Node,
        purpose: Purpose,
        item: Option<&Type>,
    ) -> Result<(Sql, Type)> {
        let database = self.loader.root.get("database").ok_or_else(|| {
            node.key_span.error("this is SQL, but the manifest has no `[database]`")
        })?;
        let (text, holes) =
            with_placeholders(node.string()?).map_err(|problem| node.problem(problem))?;
        let mut params = Vec::new();
        for hole in &holes {
            let expr = self.hole(node, hole.start + 2..hole.end - 1, item)?;
            params.push(Param { late: self.is_late(&expr), expr, target: None });
        }
        let draft = Draft {
            text,
            params: params.iter().map(|param| param.expr.ty.clone()).collect(),
            purpose,
            types: columns::types(owner)?,
            declared: self.loader.declared.clone(),
        };
        let text = &draft.text;
        let mut described =
            (self.loader.describe)(&draft).map_err(|problem| diagnostic(node, text, problem))?;
        let tokens = described
            .dialect
            .tokens(text)
            .map_err(|why| node.error(format!("cannot read the statement: {why}")))?;
        if let Some(hole) = holes.iter().find(|hole| !is_token(hole, &tokens)) {
            let why = "`${…}` is a whole value, and cannot be inside quotes, a name or a comment";
            let help = "build the value in the expression, as in `${'%' + args.text + '%'}`";
            return Err(node.problem(Problem::new(hole, why).help(help)));
        } else if described.parameters != params.len() {
            let help = "write every value as `${…}`".to_owned();
            return Err(node.error("the statement has a parameter of its own").help(help));
        }
        match (
            described.doubt.take().map(|doubt| diagnostic(node, text, doubt)),
            self.loader.format,
        ) {
            (Some(doubt), Format::One) => {
                let warnings = &mut self.loader.warnings;
                if warnings.iter().all(|earlier| earlier.message() != doubt.message()) {
                    warnings.push(doubt);
                }
            }
            (Some(doubt), Format::Two) => return Err(doubt),
            (None, _) => {}
        }
        let fields = columns::fields(owner, node, &draft, &described, &tokens)?;

        // One that cannot be parsed has no filter and no targets that are known.
        let tree = described.dialect.parse(text).ok();
        if draft.purpose == Purpose::Effect {
            written::aim(&mut params, tree.as_ref(), &described, self.loader.format).map_err(
                |(param, why, help)| node.problem(Problem::new(&holes[param], why).help(help)),
            )?;
        }
        let canonical = sql::canonical(text, &tokens, |index| {
            Some(format!("${{{}}}", params.get(index)?.expr.syntax))
        });
        let shape = sql::canonical(text, &tokens, |index| Some(format!("?{index}")));
        let caller_field = |index: usize| match &params.get(index)?.expr.syntax.form {
            Form::Field(of, field) if of.to_string() == "caller" => Some(format!("caller.{field}")),
            _ => None,
        };
        let is_the_agents =
            |index: usize| params.get(index).is_none_or(|param| self.follows_args(&param.expr));
        let echoes = match (0..params.len()).any(is_the_agents) {
            true => tree.as_ref().and_then(|tree| sql::echoes::of(tree, &is_the_agents)),
            false => Some(Vec::new()),
        };
        let is_echoed =
            |name: &&Text| echoes.as_ref().is_none_or(|names| names.contains(&name.to_lowercase()));
        let echoed = fields.iter().map(|(name, _)| name).filter(is_echoed).cloned().collect();
        let caller_filter = tree.and_then(|tree| caller_filter::of(&tree, &caller_field));

        let mut settings = Vec::new();
        for setting in database.section("settings")? {
            params.push(self.setting(setting, described.dialect)?);
            settings.push(setting.key.to_string());
        }

        let row =
            Type::record(fields.iter().map(|(name, (_, stored))| (name.clone(), stored.ty())));
        let (names, columns) = fields.into_iter().unzip();
        let statement = Statement {
            text: described.rewritten.unwrap_or(draft.text),
            locking: described.locking,
            settings,
            params: draft.params,
            names: Arc::new(names),
            columns,
            basis: Arc::new(described.basis),
        };
        let (footprint, locked) = (described.footprint, described.locked);
        Ok((
            Sql { statement, params, footprint, canonical, shape, caller_filter, locked, echoed },
            row,
        ))
    }

    /// One of `[database.settings]`. The agent must have no say in it.
    fn setting(&mut self, node: &Node, dialect: Dialect) -> Result<Param> {
        if dialect != Dialect::Postgres {
            return Err(node.key_span.error("`database.settings` is for PostgreSQL"));
        } else if !node.key.contains('.') || node.string().is_err() {
            let help = r#"write it in quotes, as in `"app.customer_id" = "caller.customer_id"`"#;
            return Err(node
                .key_span
                .error("a setting needs a name with a dot, and an expression")
                .help(help.to_owned()));
        }
        let syntax = Syntax::parse(node.string()?).map_err(|problem| node.problem(problem))?;
        if let Some((_, span)) = syntax
            .free_names()
            .into_iter()
            .find(|(name, _)| !["caller", "consts"].contains(&&***name))
        {
            return Err(
                node.problem(Problem::new(span, "a setting can only read `caller` and `consts`"))
            );
        }
        Ok(Param { late: false, expr: self.expr(node, None)?, target: None })
    }
}

fn is_token(hole: &Range<usize>, tokens: &Tokens) -> bool {
    tokens
        .iter()
        .any(|(token, bytes)| matches!(token, Token::Placeholder(_)) && bytes.start == hole.start)
}

/// Points at the word at the problem's offset.
fn diagnostic(
    node: &Node,
    text: &str,
    SqlProblem { message, offset, help }: SqlProblem,
) -> Diagnostic {
    let word = offset.and_then(|start| {
        let mut rest = text.get(start..)?.char_indices().skip(1);
        let end = rest.find(|(_, c)| !c.is_alphanumeric() && *c != '_');
        Some(start..end.map_or(text.len(), |(length, _)| start + length))
    });
    node.problem(Problem { span: word.unwrap_or(0..0), message, help })
}

/// Replaces each `${…}` with `$1`, `$2` and so on, and gives the bytes that each had. Spaces keep
/// the rest in its place, so that an offset from the database is an offset in the manifest too.
fn with_placeholders(source: &str) -> std::result::Result<(String, Vec<Range<usize>>), Problem> {
    let (mut text, mut holes) = (String::new(), Vec::new());
    for piece in split_template(source)? {
        match piece {
            Piece::Text(bytes) => text.push_str(&source[bytes]),
            Piece::Hole(bytes) => {
                holes.push(bytes.start - 2..bytes.end + 1);
                text.push_str(&format!("${:<width$} ", holes.len(), width = bytes.len() + 1));
            }
        }
    }
    Ok((text, holes))
}
