//! One file, parsed from text or decoded from a descriptor.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use prost::Message;

use super::descriptor::{EnumDecl, File, MessageDecl, SourceInfo};
use super::features::EDITIONS;
use super::parser::{SyntaxError, format_doc, parse_file};
use crate::error::SchemaError;

/// The file name that Confluent gives the schema itself.
pub const MAIN_FILE_NAME: &str = "default";

pub struct SourceFile<'a> {
    pub file: File,
    /// `None` for a descriptor or a built-in file.
    pub text: Option<&'a str>,
    pub is_builtin: bool,
}

impl<'a> SourceFile<'a> {
    /// `schema` is `.proto` text or a base64 `FileDescriptorProto`.
    pub fn parse_schema(name: &str, schema: &'a str) -> Result<Self, SchemaError> {
        let text = schema.trim_start_matches('\u{feff}');
        // Every declaration needs a character outside the base64 alphabet.
        match BASE64_STANDARD.decode(text.trim()) {
            Ok(descriptor) => Self::decode_descriptor(name, &descriptor),
            Err(_) => match parse_file(text) {
                Ok(file) => Ok(Self { file: File { name: name.into(), ..file }, text: Some(text), is_builtin: false }),
                Err(SyntaxError { message, offset }) => Err(create_error(name, Some(&text[..offset]), &message)),
            },
        }
    }

    pub fn decode_descriptor(name: &str, descriptor: &[u8]) -> Result<Self, SchemaError> {
        let Ok(mut file) = File::decode(descriptor) else {
            return Err(create_error(name, None, "the schema is neither .proto text nor a base64 FileDescriptorProto"));
        };
        match file.syntax.as_str() {
            "" | "proto2" => file.syntax.clear(),
            "proto3" => {}
            "editions" if EDITIONS.iter().any(|&(_, edition)| edition == file.edition) => {}
            "editions" => return Err(create_error(name, None, &format!("unknown edition number {}", file.edition))),
            syntax => return Err(create_error(name, None, &format!("unknown syntax '{syntax:.64}'"))),
        }
        for location in file.source_code_info.take().unwrap_or_default().location {
            if let Some(comment) = location.leading_comments.or(location.trailing_comments)
                && let Some(source) = find_source_info(&mut file, &location.path)
            {
                source.get_or_insert_default().doc = format_doc([comment.as_str()]);
            }
        }
        Ok(Self { file: File { name: name.into(), ..file }, text: None, is_builtin: false })
    }

    /// Returns an error with `message`, the file name, and the line and column of the declaration `source`.
    pub fn create_error(&self, source: Option<&SourceInfo>, message: &str) -> SchemaError {
        let preceding_text = self.text.zip(source).map(|(text, source)| &text[..source.offset as usize]);
        create_error(&self.file.name, preceding_text, message)
    }
}

/// `preceding_text` is the text of the file before the error.
fn create_error(file_name: &str, preceding_text: Option<&str>, message: &str) -> SchemaError {
    let mut message = message.to_owned();
    if let Some(text) = preceding_text {
        let column = text.chars().rev().take_while(|&character| character != '\n').count() + 1;
        message += &format!(" at line {}, column {column}", text.split('\n').count());
    }
    if file_name != MAIN_FILE_NAME {
        message += &format!(" in {file_name}");
    }
    SchemaError(message)
}

/// Finds the declaration at `path`, which alternates field numbers of `descriptor.proto` and indexes.
fn find_source_info<'a>(file: &'a mut File, path: &[i32]) -> Option<&'a mut Option<SourceInfo>> {
    fn find_in_enums(enums: &mut [EnumDecl], index: i32) -> Option<&mut Option<SourceInfo>> {
        Some(&mut enums.get_mut(index as usize)?.source)
    }
    fn find_in_message<'a>(message: &'a mut MessageDecl, path: &[i32]) -> Option<&'a mut Option<SourceInfo>> {
        match *path {
            [] => Some(&mut message.source),
            [2, index] => Some(&mut message.fields.get_mut(index as usize)?.source),
            [3, index, ref rest @ ..] => find_in_message(message.messages.get_mut(index as usize)?, rest),
            [4, index] => find_in_enums(&mut message.enums, index),
            _ => None,
        }
    }
    match *path {
        [4, index, ref rest @ ..] => find_in_message(file.messages.get_mut(index as usize)?, rest),
        [5, index] => find_in_enums(&mut file.enums, index),
        _ => None,
    }
}
