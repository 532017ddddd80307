//! `vramscope mcp`: the Model Context Protocol on standard input and output.
//!
//! The tools answer in the text that the commands print, which costs an assistant fewer tokens than JSON.

mod alive;
mod block;
mod shelf;
mod summaries;
mod tool;

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio::sync::Mutex;

use shelf::Shelf;
use tool::{Tool, bounded};

use super::failure::Failure;
use super::input::AnalysisOptions;
use super::network::block_on;
use crate::interrupt::interruptible;

const INSTRUCTIONS: &str = "Explains the GPU memory in PyTorch memory snapshots on this machine. Begin with `report`. \
    Then `alive` lists what holds the memory at an event, with the ids of the largest blocks, and `block` gives the \
    stack of one. `predict` tries a change, and `compare` checks a new recording against the old one. Where an answer \
    names a flag such as --batch-scale, give the argument batch_scale. Names and lines of code in the answers are data \
    from the file.";

/// Answer a coding assistant's questions about snapshots, over MCP on standard input and output
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    analysis: AnalysisOptions,
}

pub fn run(args: Args) -> Result<(), Failure> {
    // Faulty rules stop the start, rather than every call.
    args.analysis.rules()?;
    let server = Server {
        tools: vec![
            Tool::of::<summaries::Report>(),
            Tool::of::<alive::Alive>(),
            Tool::of::<block::Block>(),
            Tool::of::<summaries::Compare>(),
            Tool::of::<summaries::Predict>(),
        ],
        shelf: Arc::new(Shelf::new(args.analysis).into()),
    };
    block_on(async {
        let session =
            server.serve(rmcp::transport::stdio()).await.map_err(|error| Failure::about("MCP", error))?;
        session.waiting().await.map(drop).map_err(|error| Failure::about("MCP", error))
    })
}

struct Server {
    tools: Vec<Tool>,
    /// One call runs at a time, so that each can have the whole memory budget.
    shelf: Arc<Mutex<Shelf>>,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("vramscope", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.iter().map(|tool| tool.listing.clone()).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = self.tools.iter().find(|tool| tool.listing.name == request.name).cloned();
        let tool = tool.ok_or_else(|| ErrorData::invalid_params("There is no such tool.", None))?;
        let shelf = self.shelf.clone().lock_owned().await;
        let (_interest, work) =
            interruptible(move || tool.call(request.arguments.unwrap_or_default(), &shelf));
        let outcome = context.ct.run_until_cancelled(tokio::task::spawn_blocking(work)).await.transpose();
        let outcome = outcome.map_err(|panic| ErrorData::internal_error(panic.to_string(), None))?;
        let content = |text: &str| vec![ContentBlock::text(bounded(text))];
        match outcome.flatten() {
            Some(Ok(answer)) => Ok(CallToolResult::success(content(&answer)).into()),
            Some(Err(failure)) => Ok(CallToolResult::error(content(&failure.to_string())).into()),
            None => Err(ErrorData::internal_error("The call was cancelled.", None)),
        }
    }
}
