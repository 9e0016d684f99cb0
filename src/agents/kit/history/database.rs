//! Reads an agent's SQLite database, in which any cell may be missing, damaged or of any size.

use std::path::Path;
use std::time::Duration;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags, Params, Row};
use serde_json::Value;

use super::{MAX_ROW, Trouble};
use crate::enrich::json;
use crate::model::record::time::{self, Nanos};
use crate::system::platform;

/// An agent holds its lock for moments, so a longer wait would not help.
const PATIENCE: Duration = Duration::from_secs(2);

/// One snapshot of a database, which is only ever read.
pub struct Database(Connection);

/// An expression for a column's value, which is the number 0 in place of one past the row limit.
/// SQLite then does not load it.
pub fn bounded(column: &str) -> String {
    format!("iif(octet_length({column}) > {MAX_ROW}, 0, {column})")
}

impl Database {
    pub fn open(path: &Path) -> Result<Database, Trouble> {
        Database::open_within(path, PATIENCE)
    }

    pub fn open_within(path: &Path, patience: Duration) -> Result<Database, Trouble> {
        // SQLite would wait for ever on a pipe, and does not say why it cannot open a file.
        platform::open_regular(path)?;
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        connection.busy_timeout(patience)?;
        connection.execute_batch("BEGIN")?;
        Ok(Database(connection))
    }

    pub fn tables(&self) -> Result<Vec<String>, Trouble> {
        let sql = "SELECT name FROM sqlite_schema WHERE type = 'table'";
        self.all(sql, [], |row| row.text("name"))
    }

    /// Gives each row of a query to `take`.
    pub fn each(
        &self,
        sql: &str,
        parameters: impl Params,
        mut take: impl FnMut(Cells) -> Result<(), Trouble>,
    ) -> Result<(), Trouble> {
        let mut statement = self.0.prepare_cached(sql)?;
        let mut rows = statement.query(parameters)?;
        while let Some(row) = rows.next()? {
            take(Cells(row))?;
        }
        Ok(())
    }

    /// All that `read` makes of a query's rows.
    pub fn all<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        mut read: impl FnMut(Cells) -> Option<T>,
    ) -> Result<Vec<T>, Trouble> {
        let mut found = Vec::new();
        self.each(sql, parameters, |row| {
            found.extend(read(row));
            Ok(())
        })?;
        Ok(found)
    }
}

/// A row's cells by name. One that is not there, or of another type, is absent.
#[derive(Clone, Copy)]
pub struct Cells<'a>(&'a Row<'a>);

impl<'a> Cells<'a> {
    pub fn bytes(self, column: &str) -> Option<&'a [u8]> {
        self.0.get_ref(column).ok()?.as_bytes().ok()
    }

    pub fn text(self, column: &str) -> Option<String> {
        let bytes = self.bytes(column).filter(|bytes| !bytes.is_empty())?;
        Some(String::from_utf8_lossy(bytes).into_owned())
    }

    pub fn int(self, column: &str) -> Option<i64> {
        self.0.get_ref(column).ok()?.as_i64().ok()
    }

    /// A time that is counted in `unit`s since 1970.
    pub fn time(self, column: &str, unit: Nanos) -> Option<Nanos> {
        time::plausible(self.int(column)?.checked_mul(unit)?)
    }

    /// The bytes in a column that the query has [`bounded`].
    pub fn content(self, column: &str) -> Result<&'a [u8], Trouble> {
        let is_oversize = self.int(column) == Some(0);
        self.bytes(column).ok_or(if is_oversize {
            Trouble::OversizeRow
        } else {
            Trouble::UnreadableRow
        })
    }

    /// The JSON in such a column.
    pub fn json(self, column: &str) -> Result<Value, Trouble> {
        json::row(self.content(column)?).ok_or(Trouble::UnreadableRow)
    }

    /// The whole row as an object, for a table whose columns differ between versions.
    pub fn to_object(self) -> Value {
        let value_of = |column: &str| -> Value {
            match self.0.get_ref(column) {
                Ok(ValueRef::Integer(number)) => number.into(),
                Ok(ValueRef::Real(number)) => number.into(),
                _ => self.text(column).into(),
            }
        };
        let columns = self.0.as_ref().column_names();
        columns.into_iter().map(|column| (column, value_of(column))).collect()
    }
}

impl From<rusqlite::Error> for Trouble {
    fn from(error: rusqlite::Error) -> Trouble {
        match (&error, error.sqlite_error_code()) {
            (_, Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked)) => Trouble::Locked,
            (
                _,
                Some(ErrorCode::CannotOpen | ErrorCode::PermissionDenied | ErrorCode::ReadOnly),
            ) => Trouble::Forbidden,
            // A query names a table or a column that is not there.
            (rusqlite::Error::SqlInputError { .. }, _) | (_, Some(ErrorCode::Unknown)) => {
                Trouble::UnknownFormat
            }
            _ => Trouble::NotReadable,
        }
    }
}
